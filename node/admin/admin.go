// Package admin answers the commands that are about the node or the cluster, not about data:
// INFO, CONFIG, CLUSTER, COMMAND and Flotilla's own admin calls.
package admin

import (
	"context"
	"time"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/hub"
	"github.com/flotilla-kv/flotilla/node/settings"
	"github.com/flotilla-kv/flotilla/node/stats"
	"github.com/flotilla-kv/flotilla/persistence"
)

// RedisVersion is the version of Redis whose replies Flotilla gives.
const RedisVersion = "7.4.0"

// ClientStats are the figures of the client port.
type ClientStats struct {
	Connected, Blocked, Subscribed      int
	Channels, Patterns, ShardedChannels int
	OutputBytes                         int64
	Tracking                            hub.TrackingStats
}

// A Mode is the kind of Redis server that a port looks like.
type Mode string

// The modes, as INFO and HELLO name them.
const (
	ClusterMode    Mode = "cluster"
	StandaloneMode Mode = "standalone"
	SentinelMode   Mode = "sentinel"
)

// An Admin answers for one node, on one of its ports.
type Admin struct {
	// Stop ends the node, for SHUTDOWN. It is set before any command is run.
	Stop context.CancelCauseFunc

	ctx     context.Context // Ends when the node stops.
	mode    Mode
	cluster *cluster.Cluster
	clients func() ClientStats
	denials *denialLog
	figures *stats.Node
	started time.Time
	runID   string
}

// New returns the Admin of a node that has just started.
func New(ctx context.Context, c *cluster.Cluster, clients func() ClientStats, figures *stats.Node) *Admin {
	return &Admin{ctx: ctx, mode: ClusterMode, cluster: c, clients: clients, figures: figures, denials: &denialLog{}, started: time.Now(), runID: persistence.NewID()}
}

// In returns the Admin of the node's port with a mode.
func (a *Admin) In(mode Mode) *Admin {
	other := *a
	other.mode = mode
	return &other
}

// port returns the number of the port that a answers on.
func (a *Admin) port() int {
	return a.mode.Port(a.cluster.Settings())
}

// Port returns the port that has the mode, or zero.
func (m Mode) Port(values *settings.Values) int {
	switch m {
	case StandaloneMode:
		return values.StandalonePort
	case SentinelMode:
		return values.SentinelPort
	}
	return values.Port
}

// A handler takes the whole command line. It writes one reply, or nothing if it returns an error.
type handler func(a *Admin, out *resp.Writer, args [][]byte) error

var handlers = make([]handler, len(spec.All()))

func register(family map[string]handler) {
	for name, h := range family {
		handlers[spec.Named(name).ID] = h
	}
}

func init() {
	for _, command := range spec.All() {
		if parent := command.Parent; parent != nil && command.Name == parent.Name+"|help" {
			handlers[command.ID] = func(_ *Admin, out *resp.Writer, _ [][]byte) error {
				out.Help(parent.Title(), parent.HelpLines()...)
				return nil
			}
		}
	}
	for name, h := range commandHandlers {
		register(map[string]handler{name: func(a *Admin, out *resp.Writer, args [][]byte) error { return h(a.mode, out, args) }})
	}
	register(map[string]handler{"time": (*Admin).time, "role": (*Admin).role})
}

// Run runs a command of the scope ScopeNode.
func (a *Admin) Run(command *spec.Command, args [][]byte, out *resp.Writer) error {
	return handlers[command.ID](a, out, args)
}

func (a *Admin) time(out *resp.Writer, _ [][]byte) error {
	micros := time.Now().UnixMicro()
	out.Array(2)
	out.BulkInt(micros / 1e6)
	out.BulkInt(micros % 1e6)
	return nil
}

func (a *Admin) role(out *resp.Writer, _ [][]byte) error {
	if a.mode == SentinelMode {
		out.Array(2)
		out.BulkString("sentinel")
		out.Array(1)
		out.BulkString(a.cluster.Settings().SentinelName)
		return nil
	}
	out.Array(3)
	out.BulkString("master")
	out.Int64(a.offset())
	out.Array(0)
	return nil
}

// offset stands for Redis's replication offset: the entries applied by the node's replicas.
func (a *Admin) offset() (entries int64) {
	for _, route := range a.cluster.Layout().Routes {
		if route.Local != nil {
			entries += int64(route.Local.Group.Applied())
		}
	}
	return entries
}
