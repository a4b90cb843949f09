package load

import (
	"bytes"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const deliveryPoll = time.Millisecond

var messageHead = []byte("*3\r\n$7\r\nmessage\r\n")

// A subscriber counts the messages on some channels.
type subscriber struct {
	*conn
	heard atomic.Int64
}

// broadcast is Run for a load of PUBLISH. Its rate is of deliveries, up to the last of them, so
// that a server gains nothing by answering publishers and leaving a backlog.
func (l Load) broadcast(channels Keys, d time.Duration) (Result, error) {
	var subscribers []*subscriber
	var listeners errgroup.Group
	defer func() { _ = listeners.Wait() }() // They end when their connections are closed.
	ended := make(chan error, l.Subscribers*len(channels.shares))
	for i := range cap(ended) {
		c, err := dial(channels.shares[i%len(channels.shares)].addr)
		if err != nil {
			return Result{}, err
		}
		defer c.Close()
		s := &subscriber{conn: c}
		if err := errors.Join(s.allow(d), s.subscribe(channels)); err != nil {
			return Result{}, err
		}
		subscribers = append(subscribers, s)
		listeners.Go(func() error { ended <- s.listen(); return nil })
	}

	result, start, err := l.run(channels, d)
	if err != nil {
		return Result{}, err
	}
	for _, s := range subscribers {
		for s.heard.Load() < result.Ops {
			select {
			case err := <-ended:
				return Result{}, fmt.Errorf("load: a subscriber got %d of %d messages: %w", s.heard.Load(), result.Ops, err)
			case <-time.After(deliveryPoll):
			}
		}
		if heard := s.heard.Load(); heard > result.Ops {
			return Result{}, fmt.Errorf("load: a subscriber got %d messages, of %d published", heard, result.Ops)
		}
	}
	result.Rate = float64(result.Ops) * float64(len(subscribers)) / time.Since(start).Seconds()
	return result, nil
}

func (s *subscriber) subscribe(channels Keys) error {
	command := compile(Parse("SUBSCRIBE <key>"))
	for _, share := range channels.shares {
		for _, number := range share.numbers {
			if _, err := s.exchange(command.append(nil, draw{prefix: channels.prefix, key: number}), 1); err != nil {
				return err
			}
		}
	}
	return nil
}

// listen returns why it could not go on.
func (s *subscriber) listen() error {
	for {
		reply, err := s.next()
		if err != nil {
			return err
		}
		if !bytes.HasPrefix(reply, messageHead) {
			return fmt.Errorf("%s sent a subscriber %.80q", s.RemoteAddr(), reply)
		}
		s.heard.Add(1)
	}
}
