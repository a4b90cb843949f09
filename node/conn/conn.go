package conn

import (
	"errors"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/outbox"
	"github.com/flotilla-kv/flotilla/cluster/socket"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/admin"
	"github.com/flotilla-kv/flotilla/node/route"
	"github.com/flotilla-kv/flotilla/node/stats"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	errLoading   resp.Error = "LOADING Flotilla is founding its cluster or loading its data"
	errNoCluster resp.Error = "ERR This instance has cluster support disabled"
)

// A Conn is one client's connection. One goroutine runs it, and owns all but the last group
// of its fields.
type Conn struct {
	server *Server
	socket *socket.Conn
	outbox *outbox.Outbox
	id     int64
	born   time.Time
	mode   admin.Mode

	input
	out      resp.Writer
	backend  *backend
	admin    *admin.Admin
	pipeline *route.Pipeline
	emit     func(*route.Outcome)
	keys     [][]byte // Scratch space.
	session
	accounts
	muted   bool // What is written to out is thrown away.
	closing bool

	killed, subscribed atomic.Bool
	monitoring         atomic.Bool
	stranger           atomic.Bool // It has yet to log in.
	working            atomic.Bool // It is not waiting for input.
	// mu guards what other goroutines see.
	mu         sync.Mutex
	shown      shown
	suspension *suspension // Set while the connection is blocked.
	tracking   *tracking   // Nil while it is off. Only the connection's goroutine sets it.
	login
	pushes
}

// session is the state that RESET clears.
type session struct {
	db          uint8
	name        string
	last        *spec.Command
	transaction *transaction // Nil outside MULTI.
	watches     watches
	dump        dumpOptions
	caching     bool // CLIENT CACHING has been given for the next command or transaction.
	switches
}

func newConn(s *Server, conn *socket.Conn, id int64, mode admin.Mode) *Conn {
	c := &Conn{server: s, socket: conn, id: id, born: time.Now(), mode: mode, outbox: outbox.New(conn, stallTimeout, &s.queued)}
	c.stranger.Store(s.settings.Load().Exposed()) // Until the node knows the users.
	c.out.Proto, c.emit, c.tally = resp.RESP2, c.answer, s.Figures.Tally(id)
	c.shown = shown{active: c.born, proto: resp.RESP2, queued: -1}
	return c
}

// standalone reports whether this is the port that hides slots, and serves the keys of every shard.
func (c *Conn) standalone() bool { return c.mode == admin.StandaloneMode }

func (c *Conn) serve() {
	defer c.end()
	defer func() {
		if cause := recover(); cause != nil {
			c.server.log.Error("a connection panicked; this is a bug", "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	if c.server.tls != nil && !c.handshake() {
		return
	}
	c.attach() // Now, so that a password that is set later does not log it out.
	for !c.closing && c.fill() {
		c.working.Store(true)
		c.holdPushes()
		c.runCommands()
		c.runPipeline()
		c.noteRefusals()
		c.flush()
		c.working.Store(false)
	}
	c.outbox.Finish()
}

func (c *Conn) end() {
	_ = c.socket.Close()
	c.stopTracking()
	c.setMonitoring(false)
	c.stopPushes()
	c.leaveLargeSeat()
	c.server.forget(c)
}

// interrupt ends the connection once it has answered what it is working on.
func (c *Conn) interrupt() {
	c.killed.Store(true)
	_ = c.socket.SetReadDeadline(time.Now())
}

// runCommands takes every complete command that has arrived.
func (c *Conn) runCommands() {
	for !c.closing {
		if c.pipeline != nil && c.pipeline.Forgivable(c.reader.consumed) {
			c.runPipeline()
			c.pipeline.Forgive(c.reader.consumed)
		}
		c.reader.restricted = c.stranger.Load()
		args, err := c.reader.next()
		switch {
		case err != nil:
			c.muteAsAsked(nil)
			c.reject(err)
			c.closing = c.closing || !errors.Is(err, errTooBig)
		case args == nil:
			return
		default:
			c.dispatch(args)
		}
	}
}

// noteRefusals makes refusals last for all the commands that have arrived by now.
func (c *Conn) noteRefusals() {
	if c.pipeline != nil && c.pipeline.HasNewRefusals() {
		c.readArrived()
		c.pipeline.RefuseUntil(c.reader.consumed + int64(c.reader.pending()+len(c.ahead)))
	}
}

func (c *Conn) dispatch(args [][]byte) {
	command, err := spec.ResolveIn(c.mode == admin.SentinelMode, args)
	c.muteAsAsked(command)
	switch {
	case err != nil && isHTTP(args[0]):
		// A web page can make a browser send commands here, in the body of a request.
		c.server.log.Warn("closing a connection that sent HTTP to the client port", "client", c.socket.RemoteAddr())
		c.closing = true
		return
	case err != nil:
	case c.backend == nil && !c.attach():
		c.reject(errLoading)
	default:
		c.last = command
		err = c.admit(command, args)
	}
	if err != nil {
		c.countRejected(args)
	}
	if err != nil && spec.Is(args[0], "exec") {
		c.abort(err)
	} else if err != nil {
		c.reject(err)
	}
}

// admit runs a command if the connection may, and once no pause holds it.
func (c *Conn) admit(command *spec.Command, args [][]byte) error {
	err := c.authorize(command, args)
	if err == nil && c.pausedFor(command) > 0 {
		args = fsm.CloneArgs(args) // A wait may give up the buffer that they are in.
		if err = c.sitOutPause(command); err != nil || c.closing {
			return err
		}
		err = c.authorize(command, args)
	}
	if err != nil {
		return err
	} else if c.monitoring.Load() && (command.Has(spec.ReadOnly) || mayWrite(command)) {
		return errMonitorKeys
	}
	c.tellMonitors(command, args)
	return c.runTracked(command, args)
}

func isHTTP(name []byte) bool {
	return spec.Is(name, "post") || spec.Is(name, "host:")
}

func (c *Conn) attach() bool {
	if c.backend = c.server.backend.Load(); c.backend != nil {
		c.admin, c.pipeline = c.backend.admin.In(c.mode), route.NewPipeline(c.backend.cluster, c.standalone())
		c.logOut()
	}
	return c.backend != nil
}

// reject answers a command with an error before it has run. That dooms a transaction.
func (c *Conn) reject(err error) {
	c.runPipeline()
	c.writeError(err)
	if c.transaction != nil {
		c.transaction.doom()
	}
	c.sendIfFull()
}

// run runs a command, queues it in the transaction, or adds it to the pipeline.
func (c *Conn) run(command *spec.Command, args [][]byte) error {
	cmd := fsm.Cmd{Spec: command, Args: args, DB: c.db}
	request := fsm.Request{Proto: c.out.Proto, NoTouch: c.noTouch}
	request.Slot, request.Spans = c.slotOf(command, args)
	var err error
	switch {
	case request.Spans && !c.standalone():
		return route.ErrCrossSlot
	case c.standalone() && command.Group == "cluster":
		return errNoCluster
	case c.out.Proto == resp.RESP2 && c.subscribed.Load() && !handlers[command.ID].whileSubscribed:
		return resp.Error("ERR Can't execute '" + command.Name +
			"': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context")
	case command.RunsScript():
		err = c.runScript(cmd, request)
	case c.transaction != nil && !handlers[command.ID].neverQueued:
		err = c.enqueue(cmd, &request)
	case command.Scope == spec.ScopeSlot && request.Slot != fsm.NoSlot && !command.MayBlock(args):
		c.pipeline.Add(cmd, request)
		c.expect(command, args, nil)
	case handlers[command.ID].join != nil && handlers[command.ID].join(c, args):
	default:
		if command.Scope != spec.ScopeSlot || request.Slot == fsm.NoSlot {
			c.runPipeline() // Whatever has no key waits for all before it.
		}
		c.runAlone(cmd, request)
		c.holdPushes()
	}
	if c.pipeline.Full() {
		c.runPipeline()
	}
	return err
}

// runAlone runs one command to its end as a request, and writes its reply. The pipeline must be
// empty, unless the command is one that may block.
func (c *Conn) runAlone(cmd fsm.Cmd, request fsm.Request) {
	var err error
	started := time.Now()
	switch request.Cmds = []fsm.Cmd{cmd}; {
	case cmd.Spec.Scope == spec.ScopeConn:
		err = handlers[cmd.Spec.ID].run(c, cmd.Args)
	case cmd.Spec.Scope == spec.ScopeNode:
		c.tally.Merge() // It may read the figures.
		err = c.admin.Run(cmd.Spec, cmd.Args, &c.out)
	case cmd.Spec.Scope == spec.ScopeShard:
		c.writeOutcome(new(c.pipeline.FanOut(cmd, c.out.Proto)))
	case request.Slot == fsm.NoSlot:
		c.writeOutcome(&route.Outcome{Reply: route.Keyless(request)})
	default:
		err = c.block(request)
	}
	if err != nil {
		c.writeError(err)
		c.verdict.end = stats.Failed
	}
	c.count(cmd.Spec, request.Cmds[0].Args, time.Since(started))
	c.sendIfFull()
}

// slotOf returns the slot of a command's first key, or NoSlot, and whether others differ.
func (c *Conn) slotOf(command *spec.Command, args [][]byte) (slot uint16, spans bool) {
	slot, c.keys = fsm.NoSlot, command.AppendKeys(c.keys[:0], args)
	for i, key := range c.keys {
		if other := slots.Of(key); i == 0 {
			slot = other
		} else if other != slot {
			spans = true
		}
	}
	if clear(c.keys); cap(c.keys) > maxIdleArgs {
		c.keys = nil
	}
	return slot, spans
}

func (c *Conn) runPipeline() {
	if c.pipeline != nil {
		c.pipeline.Run(c.emit)
	}
}

func (c *Conn) writeOutcome(o *route.Outcome) {
	if o.Denied != nil {
		c.logDenial(o.Denied)
	}
	switch c.judge(o); {
	case c.muted:
	case o.Err != nil:
		c.out.Error(o.Err)
	case len(o.Reply) >= sendBytes:
		c.send(c.out.Buf)
		c.out.Truncate(0)
		c.send(o.Reply)
	default:
		c.out.Raw(o.Reply)
	}
	c.invalidateUndeclared(o.Undeclared)
	c.sendIfFull()
}

// A handler runs a command of the scope ScopeConn.
type handler struct {
	run func(c *Conn, args [][]byte) error
	// join, if set, may put the command in the pipeline instead, and reports whether it has.
	join            func(c *Conn, args [][]byte) bool
	neverQueued     bool // It runs at once, even after MULTI.
	whileSubscribed bool // A RESP2 subscriber may use it.
}

var handlers = make([]handler, len(spec.All()))

func register(family map[string]handler) {
	for name, h := range family {
		handlers[spec.Named(name).ID] = h
	}
}
