package linear

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const (
	clients = 6
	// thinkTime bounds the history's growth on a fast machine.
	thinkTime = time.Millisecond
)

// Traffic is clients that send random commands for a few keys, and record what happens.
type Traffic struct {
	*Recorder

	addrs    []string
	stopping atomic.Bool
	running  sync.WaitGroup
}

// Start starts traffic to the nodes at addrs. Every key begins with one of the hash tags.
func Start(addrs, tags []string, seed uint64) *Traffic {
	t := &Traffic{Recorder: NewRecorder(time.Now()), addrs: addrs}
	for id := range clients {
		conn := harness.NewClient(addrs...)
		c := t.Client(conn)
		t.running.Go(func() {
			defer conn.Close()
			for random := rand.New(rand.NewPCG(seed, uint64(id))); !t.stopping.Load(); time.Sleep(thinkTime) {
				c.Any(tags[random.IntN(len(tags))], random)
			}
		})
	}
	return t
}

// Stop ends the traffic. It may be called again.
func (t *Traffic) Stop() {
	t.stopping.Store(true)
	t.running.Wait()
}

// Finish stops the traffic and returns its history, which ends with a read of every key.
func (t *Traffic) Finish() (History, error) {
	t.Stop()
	conn := harness.NewClient(t.addrs...)
	defer conn.Close()
	if err := t.ReadAll(conn); err != nil {
		return nil, err
	}
	return t.History(), nil
}
