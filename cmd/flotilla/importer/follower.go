package importer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	watchInterval = 500 * time.Millisecond
	// drainPatience is how long a drain waits for a source that is out of reach.
	drainPatience = 30 * time.Second
)

// A follower keeps a mirror running for each of the source's masters. When slots have moved
// between those, it copies the masters concerned again, as their streams have no common order.
type follower struct {
	*Import
	source  *source
	workers map[string]*worker // By share.
	failure chan error
	lastRun atomic.Int64

	copied, changes atomic.Int64
	writes          atomic.Int64 // The changes that cannot have been expiries.

	librariesMu sync.Mutex
	libraries   map[string]libraries // By share.
	loaded      libraries
}

// A worker runs one mirror after another for a share.
type worker struct {
	streaming atomic.Pointer[link] // Nil while it copies.
	stop      func()
}

func newFollower(im *Import, s *source) *follower {
	f := &follower{Import: im, source: s, workers: map[string]*worker{}, failure: make(chan error, 1), libraries: map[string]libraries{}}
	f.lastRun.Store(time.Now().UnixMicro()) // Higher than those of any import before.
	return f
}

// followGuarded is follow, but fails if the cluster may have evicted keys by the end.
func (f *follower) followGuarded(ctx context.Context, stop <-chan struct{}, links []*link, guard *evictionGuard) error {
	watching, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if err := guard.watch(watching); err != nil {
			f.fail(err)
		}
	})
	err := f.follow(ctx, stop, links)
	cancel()
	if watcher.Wait(); err != nil {
		return err
	}
	select {
	case err := <-f.failure: // The policy that the watcher found may be gone again.
		return err
	default:
		return guard.check(ctx)
	}
}

func (f *follower) fail(err error) {
	select {
	case f.failure <- err:
	default: // Another has failed first.
	}
}

// follow returns nil once stop has closed and the cluster has caught up.
func (f *follower) follow(ctx context.Context, stop <-chan struct{}, links []*link) error {
	f.report(Progress{Phase: Loading, TotalBytes: f.Progress().TotalBytes})
	for _, l := range links {
		f.start(ctx, l.share, l)
	}
	defer func() {
		for _, w := range f.workers {
			w.stop()
		}
	}()
	for {
		select {
		case err := <-f.failure:
			return err
		case <-stop:
			return f.drain(ctx)
		case <-time.After(watchInterval):
			_ = f.watch(ctx) // It shows as the phase, and is tried again.
		}
	}
}

func (f *follower) start(ctx context.Context, share string, first *link) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	w := &worker{stop: func() { cancel(); running.Wait() }}
	f.workers[share] = w
	running.Go(func() {
		if err := f.work(ctx, w, share, first); ctx.Err() == nil {
			f.fail(err)
		}
	})
}

func (f *follower) work(ctx context.Context, w *worker, share string, l *link) (err error) {
	for history := ""; ; l = nil {
		if l == nil {
			if l, err = f.relink(ctx, share, history); err != nil {
				return err
			}
		}
		if err = f.runMirror(ctx, w, l); !errors.Is(err, errCopyAgain) {
			return err
		}
		f.notify("For slots %s, %v", share, err)
		history, _ = l.position()
	}
}

// relink waits for a new snapshot of a share, and checks it.
func (f *follower) relink(ctx context.Context, share, history string) (l *link, err error) {
	for {
		if err := pause(ctx, watchInterval); err != nil {
			return nil, err
		}
		if l, err = f.openLink(ctx, f.source, share); err == nil {
			break
		}
		if _, local := errors.AsType[*os.PathError](err); local || !passing(err) {
			return nil, err
		}
	}
	replaced, empty := history != "" && history != l.history, true
	if err = l.startSpooling(ctx); err == nil {
		err = f.scanFile(ctx, l.snapshot, func(_ *rdb.Reader, record *rdb.Record) error {
			empty = empty && record.Kind != rdb.KeyRecord
			return nil
		})
	}
	if err == nil && replaced && empty && f.copied.Load()+f.changes.Load() > 0 {
		err = fmt.Errorf("the master of slots %s has come back with no keys. Those copied from it have been kept", share)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (f *follower) runMirror(ctx context.Context, w *worker, l *link) error {
	defer l.close()
	defer context.AfterFunc(ctx, l.stop)()
	run := digits(f.lastRun.Add(1))
	m := &mirror{
		link: l, follower: f, pipeline: f.target.pipeline(), run: run, offset: l.applied.Load(), ahead: map[location]int64{},
		loader: dump.Loader{ID: string(run), Replace: true, Hold: true},
	}
	defer m.pipeline.close()
	defer m.hangUp()
	if err := m.copySnapshot(ctx); err != nil {
		return err
	}
	if err := os.Remove(l.snapshot.path); err != nil {
		return err
	}
	w.streaming.Store(l)
	defer w.streaming.Store(nil)
	return m.stream(ctx)
}

// watch brings the workers into line with the source's masters, and reports progress.
// An error says why the source cannot be followed just now.
func (f *follower) watch(ctx context.Context) error {
	masters, err := f.source.discover(ctx)
	if err == nil {
		f.reassign(ctx, masters)
	}
	progress := Progress{Phase: Following, Keys: f.changes.Load()}
	for share, w := range f.workers {
		l := w.streaming.Load()
		if l == nil {
			progress = Progress{Phase: Loading}
			break
		}
		_, received := l.position()
		if progress.Bytes += max(received-l.applied.Load(), 0); err == nil && !l.connected.Load() {
			err = fmt.Errorf("the link for slots %s is down", share)
		}
	}
	if err != nil {
		progress.Phase = Waiting
	}
	if progress.Phase != Loading || f.Progress().Phase != Loading {
		f.report(progress)
	}
	return err
}

// reassign stops workers before it starts any, so that a slot never has two.
func (f *follower) reassign(ctx context.Context, masters layout) {
	for share, w := range f.workers {
		if masters[share] == "" {
			w.stop()
			delete(f.workers, share)
			f.librariesMu.Lock()
			delete(f.libraries, share)
			f.librariesMu.Unlock()
		}
	}
	for share := range masters {
		if f.workers[share] == nil {
			f.notify("Copying slots %s again, as slots have moved on the source", share)
			f.start(ctx, share, nil)
		}
	}
}

// drain catches up twice. If the second time brings writes, the source is still in use.
func (f *follower) drain(ctx context.Context) error {
	f.notify("Stopping once all that the source has taken is applied")
	if err := f.catchUp(ctx); err != nil {
		return err
	}
	writes, runs := f.writes.Load(), f.lastRun.Load()
	if err := f.catchUp(ctx); err != nil {
		return err
	}
	if f.writes.Load() != writes || f.lastRun.Load() != runs {
		return errors.New("the source is still taking writes. The cluster has those from before the stop")
	}
	return nil
}

// catchUp waits until each master's changes have been applied, up to where it is found to be.
func (f *follower) catchUp(ctx context.Context) error {
	goals := map[*link]int64{}
	for reached := time.Now(); ; {
		select {
		case err := <-f.failure:
			return err
		case <-time.After(watchInterval):
		}
		err := f.watch(ctx)
		done := err == nil
		for _, w := range f.workers {
			l := w.streaming.Load()
			if _, known := goals[l]; l != nil && !known && err == nil {
				err = f.setGoal(ctx, goals, l)
			}
			done = done && err == nil && l != nil && l.applied.Load() >= goals[l]
		}
		switch {
		case done:
			return nil
		case err == nil:
			reached = time.Now()
		case time.Since(reached) > drainPatience:
			return err
		}
	}
}

func (f *follower) setGoal(ctx context.Context, goals map[*link]int64, l *link) error {
	addr := f.source.addrOf(l.share)
	state, err := f.source.info(ctx, addr, "replication")
	if err != nil {
		return err
	}
	if history, _ := l.position(); state["master_replid"] != history {
		return fmt.Errorf("%s is not the master that is being followed", addr)
	}
	goals[l] = state.number("master_repl_offset")
	return nil
}

// finish lets keys expire again, and removes the markers.
func (f *follower) finish(ctx context.Context) (err error) {
	f.report(Progress{Phase: Finishing})
	p := f.target.pipeline()
	defer p.close()
	for slot := range eachSlot(slots.Split(1)) {
		if err == nil {
			err = p.add(ctx, 0, dump.MarkerKey(slot), errorIn, endApply(slot, f.lastRun.Load()))
		}
	}
	if err == nil {
		err = p.flush(ctx)
	}
	if err != nil {
		return fmt.Errorf("TTLs are still suspended, so run the import again with --replace: %w", err)
	}
	return nil
}

// setLibraries changes one master's libraries, and gives the cluster those that any master has.
func (f *follower) setLibraries(ctx context.Context, share string, change func(libraries) error) error {
	f.librariesMu.Lock()
	defer f.librariesMu.Unlock()
	if f.libraries[share] == nil {
		f.libraries[share] = libraries{}
	}
	if err := change(f.libraries[share]); err != nil {
		return err
	}
	all := libraries{}
	for _, some := range f.libraries {
		maps.Copy(all, some)
	}
	maps.Copy(all, f.libraries[share]) // The latest change wins.
	err := f.target.changeLibraries(ctx, f.loaded, all)
	if err == nil {
		f.loaded = all
	}
	return err
}
