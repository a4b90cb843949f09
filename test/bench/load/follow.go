package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/slots"
)

const tryAgainPause = time.Millisecond

var asking = compile(Parse("ASKING")).tail

// Follow applies the load to keys for as long as during runs, with clients that follow MOVED and
// ASK, and resend after TRYAGAIN. A command's time includes all of that. The pipeline must be one
// op, of one command. The masters are those that the clients connect to beforehand.
func (l Load) Follow(masters []Master, keys Keys, during func() error) (Result, error) {
	if l.Clients < 1 || l.Pipeline != 1 || len(l.Trailer) > 0 || len(l.Cycle) == 0 || len(keys.shares) == 0 {
		return Result{}, errors.New("load: following needs a client, an op, a key, a pipeline of one and no trailer")
	}
	followers := make([]*follower, l.Clients)
	for i := range followers {
		s := keys.shares[i%len(keys.shares)]
		f := &follower{client: l.newClient(nil, keys.prefix, s.numbers), conns: map[string]*conn{}}
		defer f.close()
		if err := f.learn(masters); err != nil {
			return Result{}, err
		}
		followers[i] = f
	}

	ctx, stop := context.WithCancel(context.Background())
	var group errgroup.Group
	start := time.Now()
	for _, f := range followers {
		group.Go(func() error { return f.run(ctx) })
	}
	err := during()
	stop()
	if err := errors.Join(err, group.Wait()); err != nil {
		return Result{}, err
	}
	result := NewResult()
	for _, f := range followers {
		result.Ops += f.ops
		result.Micros.Merge(f.micros)
	}
	result.Rate = float64(result.Ops) / time.Since(start).Seconds()
	return result, nil
}

// A follower is a client with a slot map of its own, which it corrects a slot at a time.
type follower struct {
	*client
	owners [slots.Count]string
	conns  map[string]*conn
	name   []byte
}

func (f *follower) learn(masters []Master) error {
	for _, m := range masters {
		for slot := range uint16(slots.Count) {
			if m.Slots.Has(slot) {
				f.owners[slot] = m.Addr
			}
		}
		if err := f.sendTo(m.Addr, compile(Parse("PING")).tail, 1); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) close() {
	for _, c := range f.conns {
		_ = c.Close()
	}
}

// run sends at least one cycle, and ends with a whole one.
func (f *follower) run(ctx context.Context) error {
	for f.ops == 0 || f.turn != 0 || ctx.Err() == nil {
		if f.encode() != 1 {
			return errors.New("load: cannot follow redirects for an op of several commands")
		}
		sent := time.Now()
		if err := f.deliver(sent.Add(patience)); err != nil {
			return err
		}
		if err := f.micros.RecordValue(time.Since(sent).Microseconds()); err != nil {
			return err
		}
		f.ops++
	}
	return nil
}

// deliver sends the request until a server runs it.
func (f *follower) deliver(deadline time.Time) error {
	f.name = appendName(f.name[:0], f.draw.prefix, f.draw.key, numberDigits)
	owner := &f.owners[slots.Of(f.name)]
	err := f.sendTo(*owner, f.request, 1)
	for err != nil {
		var refusal resp.Error
		if !errors.As(err, &refusal) {
			return err
		} else if time.Now().After(deadline) {
			return fmt.Errorf("still refused after %v: %w", patience, err)
		}
		code, rest, _ := strings.Cut(string(refusal), " ")
		_, addr, _ := strings.Cut(rest, " ")
		switch code {
		case "MOVED":
			*owner = addr
			err = f.sendTo(addr, f.request, 1)
		case "ASK":
			err = f.sendTo(addr, slices.Concat(asking, f.request), 2)
		case "TRYAGAIN":
			time.Sleep(tryAgainPause)
			err = f.sendTo(*owner, f.request, 1)
		default:
			return err
		}
	}
	return nil
}

func (f *follower) sendTo(addr string, request []byte, replies int) error {
	if f.conns[addr] == nil {
		c, err := dial(addr)
		if err != nil {
			return err
		}
		f.conns[addr] = c
	}
	if err := f.conns[addr].allow(0); err != nil {
		return err
	}
	_, err := f.conns[addr].exchange(request, replies)
	return err
}
