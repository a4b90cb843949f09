package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/flotilla-kv/flotilla/client"
)

const (
	// A key is taken to need twice its value and keyOverheadBytes, which errs on the safe side.
	keyOverheadBytes = 200
	// Removing the keys is tried again while a cluster changes its masters.
	removeTries = 5
	removePause = time.Second
)

// ErrKeysLeft means that a measurement could not remove its keys.
var ErrKeysLeft = errors.New("keys may be left")

// A Site is a server or cluster that may hold somebody's data, and the keys that workloads may use there.
type Site struct {
	client.Endpoint
	// Prefix must be one that no other key has.
	Prefix string
	Keys   int
}

// Check fails unless every master answers and has room for all the keys, so that they evict nothing.
func (s Site) Check(ctx context.Context, valueBytes int) error {
	masters, err := Discover(ctx, s.Endpoint)
	if err != nil {
		return err
	}
	need := 2 * uint64(s.Keys) * uint64(valueBytes+keyOverheadBytes)
	for _, m := range masters {
		info, err := ask(ctx, m.Endpoint, Parse("INFO memory"), draw{})
		if err != nil {
			return err
		}
		if used, limit := infoField(info.Text, "used_memory"), infoField(info.Text, "maxmemory"); limit > 0 && used+need > limit {
			return fmt.Errorf("%s uses %s of a maxmemory of %s, and the keys may need %s; use fewer keys or smaller values",
				m.Addr, humanize.IBytes(used), humanize.IBytes(limit), humanize.IBytes(need))
		}
	}
	return nil
}

// infoField returns zero for a field that is missing.
func infoField(info []byte, name string) uint64 {
	_, rest, _ := strings.Cut(string(info), "\n"+name+":")
	text, _, _ := strings.Cut(rest, "\r")
	n, _ := strconv.ParseUint(text, 10, 64)
	return n
}

// Measure runs each workload for d. However it ends, it removes their keys or returns ErrKeysLeft.
func (s Site) Measure(ctx context.Context, workloads []Workload, d time.Duration, report func(Workload, Result)) error {
	for len(workloads) > 0 {
		sharing := 1
		for sharing < len(workloads) && slices.Equal(workloads[sharing].Fill, workloads[0].Fill) {
			sharing++
		}
		if err := errors.Join(s.measure(ctx, workloads[:sharing], d, report), s.remove(context.WithoutCancel(ctx))); err != nil {
			return err
		}
		workloads = workloads[sharing:]
	}
	return nil
}

// measure is for workloads with the same Fill.
func (s Site) measure(ctx context.Context, workloads []Workload, d time.Duration, report func(Workload, Result)) error {
	keys, err := s.keys(ctx)
	if err == nil {
		err = keys.Fill(Fill{Once: workloads[0].Fill}, 0)
	}
	if err != nil {
		return fmt.Errorf("making the keys: %w", err)
	}
	for _, w := range workloads {
		var result Result
		if err = w.checkWaitAOF(keys); err == nil {
			result, err = w.Load.Run(keys, d)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
		report(w, result)
	}
	return nil
}

func (s Site) keys(ctx context.Context) (Keys, error) {
	masters, err := Discover(ctx, s.Endpoint)
	return Spread(masters, s.Prefix, s.Keys).WithContext(ctx), err
}

// checkWaitAOF fails if the workload has a trailer of WAITAOF that would wait for ever.
func (w Workload) checkWaitAOF(keys Keys) error {
	if !slices.Equal(w.Load.Trailer, WaitAOF) {
		return nil
	}
	for _, s := range keys.shares {
		probe := slices.Concat(w.Fill, Parse("; WAITAOF 1 1 3000"))
		if reply, err := ask(keys.ctx, s.Endpoint, probe, draw{prefix: keys.prefix, key: s.numbers[0]}); err != nil {
			return err
		} else if len(reply.Items) != 2 || reply.Items[1].Int() < 1 {
			return fmt.Errorf("WAITAOF would never return, as no replica of %s syncs its writes", s.Addr)
		}
	}
	return nil
}

func (s Site) remove(ctx context.Context) error {
	for try := 1; ; try++ {
		keys, err := s.keys(ctx)
		if err == nil {
			err = keys.Delete()
		}
		if err == nil {
			return nil
		} else if try == removeTries {
			return fmt.Errorf("%w under %s: %w", ErrKeysLeft, s.Prefix, err)
		}
		time.Sleep(removePause)
	}
}
