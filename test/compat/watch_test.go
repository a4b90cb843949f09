package compat

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/test/workload"
)

func TestWatchMissesNoChange(t *testing.T) {
	forEachMix(t, func(t *testing.T, families []*workload.Family, count int) {
		w := watcher{t: t, store: fsmtest.New(t), seen: map[string]bool{}}
		w.stream = workload.NewStream(workload.Options{Seed: *seed, Families: families, NowMs: func() int64 { return w.store.Now }})
		random := rand.New(rand.NewPCG(*seed, 2))
		for range count {
			w.checkCommand(w.stream.Next()[0])
			if random.IntN(20) == 0 {
				w.checkExpiry(random.Int64N(2000), random.IntN(3))
			}
		}
		require.NotZero(t, w.changes, "no command changed a key")
	})
}

type watcher struct {
	t       *testing.T
	store   *fsmtest.Store
	stream  *workload.Stream
	seen    map[string]bool // Every key that a command has named.
	changes int
}

func (w *watcher) checkCommand(step workload.Step) {
	var keys []string
	for _, key := range step.Command.Keys() {
		keys, w.seen[string(key)] = append(keys, string(key)), true
	}
	databases := []int{step.DB}
	if command := spec.Lookup(step.Command.Bytes()); command != nil && command.Has(spec.Write) && command.Group == "generic" {
		databases = append(databases, 0, 1) // For MOVE and COPY.
	} else if command != nil && command.Has(spec.Write) && keys == nil {
		keys = slices.Sorted(maps.Keys(w.seen))
	}
	view := w.content
	if workload.RuleFor(step.Command).Unwatched {
		view = w.typeOf
	}
	w.check(brief(step.Command), databases, keys, view, func() {
		w.store.DB, w.store.Proto = uint8(step.DB), step.Proto
		w.store.Do(step.Command...)
	})
}

// checkExpiry looks only at whether keys exist, as their dumps may show the time.
func (w *watcher) checkExpiry(elapsedMs int64, activeLimit int) {
	w.check("expiry", []int{0}, slices.Sorted(maps.Keys(w.seen)), w.typeOf, func() {
		w.store.Now += elapsedMs
		if activeLimit > 0 {
			w.store.Apply(func(e *fsm.Entry) { e.AddExpiry(activeLimit) })
		}
	})
}

// check watches each key on its own across an action, and demands an abort if its view changes.
func (w *watcher) check(what string, databases []int, keys []string, view func(fsm.Watch) string, action func()) {
	var watches []fsm.Watch
	var before []string
	for _, db := range databases {
		for _, key := range keys {
			watch := fsm.Watch{DB: uint8(db), Key: []byte(key)}
			before = append(before, view(watch))
			watch.Since = w.run(watch, "EXISTS", key).Version
			watches = append(watches, watch)
		}
	}
	action()
	// Every EXEC comes first, since looking at a key may expire it and so cause the abort.
	execs := w.store.Apply(func(e *fsm.Entry) {
		for i := range watches {
			e.AddRequest(&fsm.Request{Transaction: true, Watches: watches[i : i+1], Slot: fsm.NoSlot, Proto: resp.RESP2})
		}
	}).Results
	for i, exec := range slices.Clone(execs) {
		if after := view(watches[i]); after != before[i] {
			w.changes++
			require.Equal(w.t, "*-1\r\n", string(exec.Reply), "seed %d: WATCH missed that %s changed %q in db %d\nfrom %q\nto   %q",
				*seed, what, watches[i].Key, watches[i].DB, before[i], after)
		}
	}
}

func (w *watcher) run(at fsm.Watch, args ...string) fsm.Result {
	w.store.DB, w.store.Proto = at.DB, resp.RESP2
	request, err := w.store.Request(fsmtest.Args(args...))
	require.NoError(w.t, err)
	return w.store.Run(request)
}

func (w *watcher) typeOf(at fsm.Watch) string {
	reply, err := resp.Decode(w.run(at, "TYPE", string(at.Key)).Reply)
	require.NoError(w.t, err)
	return string(reply.Text)
}

func (w *watcher) content(at fsm.Watch) string {
	var content []byte
	for _, c := range w.stream.Dump(string(at.Key), w.typeOf(at)) {
		content = append(content, w.run(at, c...).Reply...)
	}
	return string(content)
}
