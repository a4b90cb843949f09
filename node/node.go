// Package node puts one Flotilla node together, runs it, and takes it apart.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/node/admin"
	"github.com/flotilla-kv/flotilla/node/conn"
	"github.com/flotilla-kv/flotilla/node/hub"
	"github.com/flotilla-kv/flotilla/node/settings"
	"github.com/flotilla-kv/flotilla/persistence"
)

// Run runs a node until ctx ends or it is removed, and then hands over what it leads and returns nil. If the
// node cannot start or go on, Run returns why, and the process should exit.
func Run(ctx context.Context, cfg Config) error {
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
	// After a failed disk nothing can be trusted to stop in good order, so nothing waits for it.
	ended := make(chan error, 1)
	end := func(err error) {
		select {
		case ended <- err:
		default:
		}
	}
	go func() { end(run(ctx, current, cfg.Given.Changeable(), log, end)) }()
	return <-ended
}

func run(ctx context.Context, current *settings.Current, given settings.Texts, log *slog.Logger, failed func(error)) error {
	cfg := current.Load()
	folder, err := persistence.OpenFolder(cfg.Dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	defer writePIDFile(cfg, log)()

	bind := net.JoinHostPort(cfg.Bind, strconv.Itoa(cfg.Port))
	network, err := peer.Listen(peer.NodeID(folder.Node()), bind, cfg.Announce, log)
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
	tasks.Go(func() { paceCollector(background) })

	clients, err := conn.Listen(messages, current, log)
	if err != nil {
		return err
	}
	if !clients.Addr().IP.IsLoopback() {
		log.Warn("both ports are open to the network, and neither asks for a password", "bind", cfg.Bind)
	}
	c, err := cluster.Start(ctx, cluster.Config{
		Folder: folder, Network: network, Settings: current, Given: given, Failed: failed, Log: log,
		Listener: messages,
	})
	if err != nil {
		clients.Close()
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
	tasks.Go(func() { messages.Follow(background, c) })
	answers := admin.New(ctx, c, clients.Stats)
	clients.Attach(c, answers)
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
	c.Retire()
	clients.Close()
	c.Close()
	log.Info("stopped")
	return nil
}
