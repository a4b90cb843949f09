package load

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const deliveryPoll = time.Millisecond

var messageHead = []byte("*3\r\n$7\r\nmessage\r\n")

// An audience is the subscribers or the consumers of a load.
type audience struct {
	conns   []*conn
	running sync.WaitGroup
	ended   chan error
	// Each tally must reach the number of ops. A subscriber has its own, and consumers share one.
	tallies []*atomic.Int64
}

// deliver is Run for a load with an audience. Its rate is of deliveries, up to the last of them, so
// that a server gains nothing by answering the senders and leaving a backlog.
func (l Load) deliver(keys Keys, d time.Duration) (Result, error) {
	a := audience{ended: make(chan error, (l.Subscribers+l.Consumers)*len(keys.shares))}
	defer a.close()
	for i := range l.Subscribers * len(keys.shares) {
		if err := a.addSubscriber(keys, i%len(keys.shares), d); err != nil {
			return Result{}, err
		}
	}
	if l.Consumers > 0 {
		if err := a.addConsumers(Load{Clients: l.Consumers * len(keys.shares), Pipeline: 1, Cycle: l.Consume}, keys, d); err != nil {
			return Result{}, err
		}
	}
	result, start, err := l.run(keys, d)
	if err != nil {
		return Result{}, err
	}
	for _, tally := range a.tallies {
		for tally.Load() < result.Ops {
			select {
			case err := <-a.ended:
				return Result{}, fmt.Errorf("load: %d of %d were delivered: %w", tally.Load(), result.Ops, err)
			case <-time.After(deliveryPoll):
			}
		}
		if delivered := tally.Load(); delivered > result.Ops {
			return Result{}, fmt.Errorf("load: %d were delivered, of %d sent", delivered, result.Ops)
		}
	}
	result.Rate = float64(result.Ops) * float64(len(a.tallies)) / time.Since(start).Seconds()
	return result, nil
}

func (a *audience) connect(keys Keys, share int, d time.Duration) (*conn, error) {
	c, err := connect(keys.ctx, keys.shares[share].Endpoint, d)
	if err == nil {
		a.conns = append(a.conns, c)
	}
	return c, err
}

// repeat calls step until it fails, as it will once the connections are closed.
func (a *audience) repeat(step func() error) {
	a.running.Go(func() {
		err := step()
		for err == nil {
			err = step()
		}
		a.ended <- err
	})
}

func (a *audience) close() {
	for _, c := range a.conns {
		_ = c.Close()
	}
	a.running.Wait()
}

func (a *audience) addSubscriber(channels Keys, share int, d time.Duration) error {
	c, err := a.connect(channels, share, d)
	if err != nil {
		return err
	}
	command := compile(Parse("SUBSCRIBE <key>"))
	for _, share := range channels.shares {
		for _, number := range share.numbers {
			if _, err := c.exchange(command.append(nil, &draw{prefix: channels.prefix, key: number}), 1); err != nil {
				return err
			}
		}
	}
	heard := new(atomic.Int64)
	a.tallies = append(a.tallies, heard)
	a.repeat(func() error {
		reply, err := c.next()
		if err != nil {
			return err
		} else if !bytes.HasPrefix(reply, messageHead) {
			return fmt.Errorf("%s sent a subscriber %.80q", c.RemoteAddr(), reply)
		}
		heard.Add(1)
		return nil
	})
	return nil
}

func (a *audience) addConsumers(l Load, queues Keys, d time.Duration) error {
	workers, err := l.newWorkers(queues)
	if err != nil {
		return err
	}
	finished := new(atomic.Int64)
	a.tallies = append(a.tallies, finished)
	for _, w := range workers {
		c, err := a.connect(queues, w.share, d)
		if err != nil {
			return err
		}
		w.send = c.exchange
		a.repeat(func() error {
			err := w.exchange(w.encode())
			if err == nil && w.turn == 0 {
				finished.Add(1)
			}
			return err
		})
	}
	return nil
}
