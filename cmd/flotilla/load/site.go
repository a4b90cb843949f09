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
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	// A key is taken to need twice its value and keyOverheadBytes, which errs on the safe side.
	keyOverheadBytes = 200
	// clientBytes is what a connection takes of Redis's memory, besides its pipeline.
	clientBytes = 40 << 10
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

// Check fails unless every master answers, lets keys be deleted, and has room for the workloads: so
// that they evict nothing, and leave connections for others.
func (s Site) Check(ctx context.Context, workloads []Workload, valueBytes int) error {
	masters, err := Discover(ctx, s.Endpoint)
	if err != nil {
		return err
	}
	// A master may hold copies of all the keys, but has only its share of the clients.
	need := needs{data: 2 * uint64(s.Keys) * uint64(valueBytes+keyOverheadBytes)}
	serving := len(Spread(masters, s.Prefix, min(s.Keys, slots.Count)).shares)
	for _, w := range workloads {
		clients := uint64((w.Load.Clients + serving - 1) / serving)
		need.clients = max(need.clients, clients)
		need.buffers = max(need.buffers, clients*uint64(clientBytes+2*w.Load.Pipeline*(valueBytes+keyOverheadBytes)))
	}
	for _, m := range masters {
		info, err := ask(ctx, m.Endpoint, Parse("INFO"), draw{})
		if err != nil {
			return err
		}
		if err := need.fit(info.Text); err != nil {
			return fmt.Errorf("%s %w", m.Addr, err)
		}
	}
	return OnePerMaster(masters, s.Prefix).WithContext(ctx).Delete()
}

// needs are what a run may take of a master.
type needs struct{ data, buffers, clients uint64 }

// fit compares them with a master's INFO. A limit that is zero or missing is none.
func (n needs) fit(info []byte) error {
	for _, room := range []struct {
		used, limit string
		need        uint64
	}{
		{"used_memory", "maxmemory", n.data + n.buffers},
		{"used_memory", "total_system_memory", n.data + n.buffers},
		{"used_memory_dataset", "maxmemory_dataset", n.data}, // Flotilla evicts at this.
	} {
		if used, limit := infoField(info, room.used), infoField(info, room.limit); limit > 0 && used+room.need > limit {
			return fmt.Errorf("uses %s of a %s of %s, and the run may need %s; use fewer keys or clients, or smaller values",
				humanize.IBytes(used), room.limit, humanize.IBytes(limit), humanize.IBytes(room.need))
		}
	}
	if used, limit := infoField(info, "connected_clients"), infoField(info, "maxclients"); limit > 0 && used+n.clients > limit-limit/10 {
		return fmt.Errorf("has %d clients, and %d more would leave less than a tenth of a maxclients of %d", used, n.clients, limit)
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
