package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/slots"
)

const tryAgainPause = time.Millisecond

var asking = compile(Parse("ASKING")).tail

// Follow applies the load to keys for as long as during runs, with clients that follow MOVED and
// ASK, and resend after TRYAGAIN. A command's time includes all of that. The pipeline must be one
// op, of one command. The masters are those that the clients connect to beforehand.
func (l Load) Follow(masters []Master, keys Keys, during func() error) (Result, error) {
	if l.Pipeline != 1 || len(l.Trailer) > 0 || len(masters) == 0 {
		return Result{}, errors.New("load: following needs a master, a pipeline of one and no trailer")
	}
	workers, err := l.newWorkers(keys)
	if err != nil {
		return Result{}, err
	}
	for _, w := range workers {
		f := &follower{ctx: keys.ctx, access: masters[0].Endpoint, draw: &w.draw, conns: map[string]*conn{}}
		defer f.close()
		if err := f.learn(masters); err != nil {
			return Result{}, err
		}
		w.send = f.send
	}
	result, _, err := l.drive(keys, workers, func(context.Context) error { return during() })
	return result, err
}

// A follower sends a worker's requests by a slot map of its own, which it corrects a slot at a time.
type follower struct {
	ctx    context.Context
	access client.Endpoint // All but its address holds for every server.
	draw   *draw
	owners [slots.Count]string
	conns  map[string]*conn
	name   []byte
	reply  []byte
}

func (f *follower) learn(masters []Master) error {
	for _, m := range masters {
		for slot := range uint16(slots.Count) {
			if m.Slots.Has(slot) {
				f.owners[slot] = m.Addr
			}
		}
		if err := f.sendTo(m.Addr, ping, 1); err != nil {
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

func (f *follower) send(request []byte, replies int) ([]byte, error) {
	if replies != 1 {
		return nil, errors.New("load: cannot follow redirects for an op of several commands")
	}
	err := f.deliver(request, time.Now().Add(patience))
	return f.reply, err
}

// deliver sends the request until a server runs it.
func (f *follower) deliver(request []byte, deadline time.Time) error {
	f.name = appendName(f.name[:0], f.draw.prefix, f.draw.key, numberDigits)
	owner := &f.owners[slots.Of(f.name)]
	err := f.sendTo(*owner, request, 1)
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
			err = f.sendTo(addr, request, 1)
		case "ASK":
			err = f.sendTo(addr, slices.Concat(asking, request), 2)
		case "TRYAGAIN":
			time.Sleep(tryAgainPause)
			err = f.sendTo(*owner, request, 1)
		default:
			return err
		}
	}
	return nil
}

func (f *follower) sendTo(addr string, request []byte, replies int) (err error) {
	if f.conns[addr] == nil {
		f.access.Addr = addr
		c, err := dial(f.ctx, f.access)
		if err != nil {
			return err
		}
		f.conns[addr] = c
	}
	if err := f.conns[addr].allow(0); err != nil {
		return err
	}
	f.reply, err = f.conns[addr].exchange(request, replies)
	return err
}
