package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/flotilla-kv/flotilla/cluster/catalog"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	// catalogEntry starts an entry of the control group that edits the catalog. A state starts with "{".
	catalogEntry = 'c'
	// catchUpHold is how long a command waits for the catalog of a node that has just started.
	catchUpHold = 1500 * time.Millisecond
	// sharePause is the least time between two edits by which one node shares scripts.
	sharePause = 100 * time.Millisecond

	maxScriptLogRate = 100 // Lines a second.
)

const errCatalogLoading resp.Error = "LOADING this node is catching up with the cluster's scripts and functions"

// scripting is the node's copy of the catalog, and what keeps it in step with the others.
type scripting struct {
	catalog  *catalog.Catalog
	caughtUp chan struct{} // Closed once it has every edit from before the node started.
	gaveUp   atomic.Pointer[time.Time]
	spread   atomic.Uint64 // A version that every live node is known to have reached.
	logRate  *rate.Limiter

	editing sync.Mutex // Held on the leader from checking an edit until it is applied.
	stale   bool       // The last edit that this node proposed was skipped.
}

func newScripting() *scripting {
	return &scripting{catalog: catalog.New(), caughtUp: make(chan struct{}), logRate: rate.NewLimiter(maxScriptLogRate, maxScriptLogRate)}
}

// Catalog returns this node's copy of the scripts and functions. See AwaitCatalog.
func (c *Cluster) Catalog() *catalog.Catalog { return c.scripting.catalog }

// AwaitCatalog returns nil once the catalog is no older than the node's start, or else the
// reply for a client. The commands behind one that has waited in vain do not wait again.
func (c *Cluster) AwaitCatalog() error {
	s := c.scripting
	select {
	case <-s.caughtUp:
		return nil
	default:
	}
	if last := s.gaveUp.Load(); last != nil && time.Since(*last) < catchUpHold {
		return errCatalogLoading
	}
	select {
	case <-s.caughtUp:
		return nil
	case <-time.After(catchUpHold):
		s.gaveUp.Store(new(time.Now()))
		return errCatalogLoading
	}
}

// EditCatalog has the control group's leader make an edit, and returns once every live node has
// applied it. Its errors are replies for a client: after all but UNCERTAIN, nothing has changed.
func (c *Cluster) EditCatalog(ctx context.Context, edit *catalog.Edit) error {
	if _, err := edit.Compile(); err != nil {
		return err
	}
	if edit.Kind == catalog.LoadScripts && !c.network.Reachable(c.controlLeader()) {
		// Some clients load their scripts on each connection, and data is served meanwhile.
		if changes, err := c.Catalog().Check(edit); err == nil && !changes {
			return nil
		}
	}
	edit.Node = string(c.self)
	version, err := submit(ctx, c, peer.KindEdit, c.serveEdit, edit)
	if err != nil || version <= c.scripting.spread.Load() {
		return err
	}
	if err = onEveryLiveNode(ctx, c, peer.KindAwaitEdit, c.serveAwaitEdit, version); err == nil {
		c.scripting.spread.Store(version)
	}
	return err
}

// serveEdit makes an edit, unless it is nil or would change nothing, and gives the catalog's version.
func (c *Cluster) serveEdit(_ context.Context, edit *catalog.Edit) (verdict, error) {
	s := c.scripting
	g, term := c.leadingControl()
	if g == nil {
		return verdict{Again: true}, nil
	}
	// A deposed leader would judge the edit by a catalog that is no longer the latest.
	if confirmed, err := g.Confirm(); err != nil || confirmed != term {
		return verdict{Again: true}, nil //nolint:nilerr // An error would mean an unknown outcome.
	} else if edit == nil {
		return verdict{Version: s.catalog.Version()}, nil
	}
	s.editing.Lock()
	defer s.editing.Unlock()
	edit.Base = s.catalog.Version()
	changes, refusal := s.catalog.Check(edit)
	if changes {
		encoded, err := json.Marshal(edit)
		if err == nil {
			err = g.Propose(term, append(append(group.NewEntry(1+len(encoded)), catalogEntry), encoded...))
		}
		if errors.Is(err, group.ErrNotLeader) || (err == nil && s.stale) {
			return verdict{Again: true}, nil
		} else if err != nil {
			return verdict{}, err
		}
		// Followers learn that an entry is committed from the next one, so send that at once.
		_ = g.Propose(term, group.NewEntry(0))
	}
	if refusal != nil {
		return verdict{Refusal: refusal.Error()}, nil //nolint:nilerr // As above.
	}
	return verdict{Version: s.catalog.Version()}, nil
}

// apply applies an entry that starts with catalogEntry. Of two edits with one base the first counts:
// one whose fate was unknown may have come between, or a new replica may be replaying the log.
func (s *scripting) apply(entry group.Entry) error {
	var edit catalog.Edit
	if err := json.Unmarshal(entry.Data[1:], &edit); err != nil {
		return err
	}
	stale := edit.Base != s.catalog.Version()
	if entry.Proposed {
		s.stale = stale
	}
	if stale {
		return nil
	}
	return s.catalog.Apply(&edit)
}

// serveAwaitEdit returns once this node's catalog has reached a version.
func (c *Cluster) serveAwaitEdit(ctx context.Context, version uint64) (struct{}, error) {
	ctx, cancel := context.WithTimeout(ctx, amendTimeout)
	defer cancel()
	return struct{}{}, c.Catalog().Await(ctx, version)
}

// tendCatalog catches up with the control group, and then shares the scripts that EVAL brings.
func (c *Cluster) tendCatalog(ctx context.Context) {
	exchange := func(edit *catalog.Edit) error {
		version, err := submit(ctx, c, peer.KindEdit, c.serveEdit, edit)
		if err == nil {
			_, err = c.serveAwaitEdit(ctx, version)
		}
		return err
	}
	pause := func() bool { return signal.Sleep(ctx, sharePause) == nil }
	for exchange(nil) != nil {
		if !pause() {
			return
		}
	}
	close(c.scripting.caughtUp)
	for {
		select {
		case <-c.Catalog().Evaluated:
		case <-ctx.Done():
			return
		}
		for edit := c.Catalog().Unshared(); edit != nil; edit = c.Catalog().Unshared() {
			if err := exchange(edit); err != nil {
				c.log.Debug("cannot share scripts yet", "error", err)
			}
			if !pause() {
				return
			}
		}
	}
}

// Publish delivers the messages that a script has published outside any shard.
func (c *Cluster) Publish(messages []commands.Message) {
	c.cfg.Listener.Hear(fsm.Outcome{Messages: messages}, nil)
}

// ScriptLog logs a line from redis.log, whose levels are debug, verbose, notice and warning.
func (c *Cluster) ScriptLog(level int, text []byte) {
	levels := [...]slog.Level{slog.LevelDebug, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn}
	ctx, at := context.Background(), levels[min(max(level, 0), len(levels)-1)]
	if c.log.Enabled(ctx, at) && c.scripting.logRate.Allow() {
		c.log.Log(ctx, at, "a script logged", "text", string(text))
	}
}
