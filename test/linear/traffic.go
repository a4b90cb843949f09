package linear

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const (
	clients     = 6
	keysPerTag  = 2
	maxPipeline = 4
	// thinkTime bounds the history's growth on a fast machine.
	thinkTime = time.Millisecond

	// The checker's work grows with a key's ops, and doubles with each of unknown fate. So a
	// key is replaced once its ops have cost keyBudget, at one for each that was answered.
	keyBudget   = 300
	unknownCost = 30
)

var mix = []Kind{Get, Get, Get, Get, Set, Set, SetNX, SetXX, Incr, Incr, Append, Del}

// Traffic is clients that send random commands for a few keys, and record what happens.
type Traffic struct {
	addrs, tags []string
	started     time.Time
	stopping    atomic.Bool
	running     sync.WaitGroup
	answered    atomic.Int64

	mu      sync.Mutex
	history History
	keys    []string       // All that have been used.
	current map[place]int  // Indexes into keys.
	spent   map[string]int // By key.
}

// A place is held by one key after another.
type place struct {
	tag    string
	number int
}

// Start starts traffic to the nodes at addrs. Every key begins with one of the hash tags.
func Start(addrs, tags []string, seed uint64) *Traffic {
	t := &Traffic{addrs: addrs, tags: tags, started: time.Now(), current: map[place]int{}, spent: map[string]int{}}
	for id := range clients {
		t.running.Go(func() {
			c := t.newClient(id)
			defer c.conn.Close()
			for random := rand.New(rand.NewPCG(seed, uint64(id))); !t.stopping.Load(); time.Sleep(thinkTime) {
				c.run(t.choose(random))
			}
		})
	}
	return t
}

// Answered returns how many ops have been answered so far.
func (t *Traffic) Answered() int64 { return t.answered.Load() }

// Stop ends the traffic. It may be called again.
func (t *Traffic) Stop() {
	t.stopping.Store(true)
	t.running.Wait()
}

// Finish stops the traffic and returns its history. That ends with a read of every key, which
// exposes a write that was lost after its key had been replaced.
func (t *Traffic) Finish() (History, error) {
	t.Stop()
	c := t.newClient(clients)
	defer c.conn.Close()
	for _, key := range t.keys {
		if err := harness.Await(func() error { return c.run([]Op{{Kind: Get, Key: key}})[0].Err }); err != nil {
			return nil, fmt.Errorf("the last read of %s: %w", key, err)
		}
	}
	return t.history, nil
}

// choose returns one op, or sometimes a pipeline of them for one slot.
func (t *Traffic) choose(random *rand.Rand) []Op {
	tag, ops := t.tags[random.IntN(len(t.tags))], make([]Op, 1, maxPipeline)
	if random.IntN(4) == 0 {
		ops = ops[:2+random.IntN(maxPipeline-1)]
	}
	for i := range ops {
		ops[i] = Op{Kind: mix[random.IntN(len(mix))], Key: t.keyAt(place{tag, random.IntN(keysPerTag)})}
	}
	return ops
}

func (t *Traffic) keyAt(p place) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i, held := t.current[p]; !held || t.spent[t.keys[i]] >= keyBudget {
		t.current[p] = len(t.keys)
		t.keys = append(t.keys, p.tag+strconv.Itoa(len(t.keys)))
	}
	return t.keys[t.current[p]]
}

func (t *Traffic) record(ops []Op) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.history = append(t.history, ops...)
	for _, op := range ops {
		switch op.Fate {
		case harness.Answered:
			t.spent[op.Key]++
			t.answered.Add(1)
		case harness.Unknown:
			t.spent[op.Key] += unknownCost
		}
	}
}

type client struct {
	traffic *Traffic
	conn    *harness.Client
	id, seq int
}

func (t *Traffic) newClient(id int) *client {
	return &client{traffic: t, conn: harness.NewClient(t.addrs...), id: id}
}

// run tries ops once, as a pipeline, and records them.
func (c *client) run(ops []Op) []harness.Result {
	commands := make([][]string, len(ops))
	for i := range ops {
		c.seq++
		ops[i].Client, ops[i].Seq = c.id, c.seq
		ops[i].Value = uniqueValue(&ops[i])
		commands[i] = ops[i].args()
	}
	call := time.Since(c.traffic.started)
	results := c.conn.Try(ops[0].Key, commands...)
	returned := time.Since(c.traffic.started)
	for i, r := range results {
		op := &ops[i]
		op.Call, op.Return, op.Fate, op.Reply = call, returned, r.Fate, string(r.Reply.Type)+string(r.Reply.Text)
		if r.Reply.Null {
			op.Reply = replyNull
		}
	}
	c.traffic.record(ops)
	return results
}

// uniqueValue names the op that wrote it. One that is set is a number, too far from the others
// for a key's INCRs to reach them.
func uniqueValue(op *Op) string {
	if op.Kind == Append {
		return fmt.Sprintf(",%d.%d", op.Client, op.Seq)
	}
	return fmt.Sprintf("%d%02d000", op.Seq, op.Client)
}
