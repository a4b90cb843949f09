// Package node puts one Flotilla node together, runs it, and takes it apart.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/node/admin"
	"github.com/flotilla-kv/flotilla/node/conn"
	"github.com/flotilla-kv/flotilla/node/hub"
	"github.com/flotilla-kv/flotilla/node/settings"
	"github.com/flotilla-kv/flotilla/persistence"
)

// stopTimeout ends a node that is told to stop while its disk is stalled or full.
const stopTimeout = 20 * time.Second

// Run runs a node until ctx ends or it is removed, and then hands over what it leads and returns nil. If the
// node cannot start or go on, Run returns why, and the process should exit. After
// persistence.ErrDamaged, the next process should be given that as Config.Damage.
func Run(ctx context.Context, cfg Config) error {
	ctx, cfg.stop = context.WithCancelCause(ctx)
	defer cfg.stop(nil)
	unsafeFsync := cfg.Given.GuardFsync(false)
	values, err := cfg.values()
	if err != nil {
		return err
	}
	current := &settings.Current{}
	current.Store(values)
	log, err := newLog(current)
	if err != nil {
		return fmt.Errorf("logfile: %w", err)
	}
	if unsafeFsync != nil {
		log.Warn("the given appendfsync is not followed", "reason", unsafeFsync)
	}
	if len(cfg.NotFollowed) > 0 {
		log.Warn("some directives of the file are not followed", "directives", strings.Join(cfg.NotFollowed, " "))
	}
	// After a failed disk nothing can be trusted to stop in good order, so nothing waits for it.
	ended := make(chan error, 1)
	end := func(err error) {
		select {
		case ended <- err:
		default:
		}
	}
	failed := func(err error) {
		end(err)
		select {} // Raft would panic at the error, before the process could act on it.
	}
	go func() {
		if cfg.Damage != "" {
			if err := run(ctx, current, cfg, log, failed); err != nil || ctx.Err() != nil {
				end(err)
				return
			}
			cfg.Damage = ""
		}
		end(run(ctx, current, cfg, log, failed))
	}()
	context.AfterFunc(ctx, func() {
		time.AfterFunc(stopTimeout, func() { end(fmt.Errorf("gave up after %v on stopping in good order", stopTimeout)) })
	})
	return <-ended
}

func run(ctx context.Context, current *settings.Current, node Config, log *slog.Logger, failed func(error)) error {
	cfg := current.Load()
	keys, err := peer.DeriveKeys(cfg.ClusterSecret)
	if err != nil {
		return err
	}
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	secure, err := clientTLS(watching, cfg, log)
	if err != nil {
		return err
	}
	folder, err := openFolder(cfg.Dir, node.Damage != "", log)
	if err != nil {
		return err
	}
	defer folder.Close()
	defer writePIDFile(cfg, log)()

	bind := net.JoinHostPort(cfg.Bind, strconv.Itoa(cfg.Port))
	network, err := peer.Listen(peer.NodeID(folder.Node()), bind, cfg.Announce, keys, log)
	if err != nil {
		return err
	}
	takeLinks := network.HoldLinks()
	var tasks sync.WaitGroup
	background, stop := context.WithCancel(context.Background())
	defer tasks.Wait()
	defer network.Close()
	defer stop()
	messages := hub.New(network, current)
	tasks.Go(func() { messages.Run(background) })
	tasks.Go(func() { paceCollector(background, current) })

	clients, err := conn.Listen(messages, current, secure, log)
	if err != nil {
		return err
	}
	site, err := startWeb(ctx, cfg, secure, clients, log)
	if err != nil {
		clients.Close()
		return err
	}
	defer site.Close()
	c, err := join(ctx, cluster.Config{
		Folder: folder, Network: network, Settings: current, Given: node.Given.Changeable(), Failed: failed, Log: log,
		Listener: messages, Enforce: clients.Enforce, Committed: site.Timings.Committed,
		Timed: func(event string, took time.Duration) {
			clients.Figures.Spikes.Note(event, took)
			site.Timings.Note(event, took)
		},
	}, node.Damage)
	if c == nil {
		clients.Close()
		return err
	}
	tasks.Go(func() { messages.Follow(background, c) })
	answers := admin.New(ctx, c, clients.Stats, clients.Figures)
	answers.Stop = node.stop
	clients.Attach(c, answers)
	site.Attach(c, answers)
	if cfg.SentinelPort != 0 {
		tasks.Go(func() { answers.PublishSentinelEvents(background, clients.SentinelEvents.Announce) })
	}
	takeLinks()
	log.Info("serving", "addr", cfg.Announce, "node", network.Self().Short(), "cluster", c.Layout().State.Cluster[:8])

	select {
	case <-ctx.Done():
	case <-c.Removed():
		log.Info("this node has been removed from its cluster")
	}
	site.Retire()
	shutDown(context.Cause(ctx), c, clients)
	log.Info("stopped")
	return nil
}

// shutDown stops serving. The cause is nil if the node has been removed, and so will not start again.
func shutDown(cause error, c *cluster.Cluster, clients *conn.Server) {
	if !errors.Is(cause, admin.ErrStopNow) && c.Retire() {
		clients.Linger()
	}
	clients.Close()
	if cause != nil && !errors.Is(cause, admin.ErrStopUnsaved) {
		c.SaveForRestart()
	}
	c.Close()
}

// join returns the node's cluster. It returns none, and no error, if the node was told to stop first,
// or has only set its damaged data aside.
func join(ctx context.Context, part cluster.Config, damage string) (c *cluster.Cluster, err error) {
	if damage != "" {
		err = cluster.SetAside(ctx, part, damage)
	} else {
		c, err = cluster.Start(ctx, part)
	}
	if errors.Is(err, context.Canceled) {
		return nil, nil
	}
	return c, err
}

func openFolder(dir string, damaged bool, log *slog.Logger) (folder *persistence.Folder, err error) {
	if damaged {
		folder, err = persistence.OpenDamaged(dir)
	} else {
		folder, err = persistence.OpenFolder(dir)
	}
	if err == nil {
		folder.Waiting = func(err error) { log.Error("the disk is full, and a write waits for room", "error", err) }
	}
	return folder, err
}
