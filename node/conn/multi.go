package conn

import (
	"bytes"

	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/route"
)

const errTransactionBig resp.Error = "ERR the transaction, with its watched keys, is larger than the limit of 48 MiB or 2097152 arguments"

// Every replica may have to compile all the scripts of a transaction while its shard waits.
const (
	maxTransactionScriptBytes            = 4 << 20
	errTransactionScripts     resp.Error = "ERR the transaction's scripts are larger than the limit of 4 MiB"
)

var replyOK, replyQueued = []byte("+OK\r\n"), []byte("+QUEUED\r\n")

func init() {
	register(map[string]handler{
		"multi":   {join: (*Conn).begin, run: (*Conn).nestedMulti, neverQueued: true},
		"exec":    {join: (*Conn).execPlain, run: (*Conn).exec, neverQueued: true},
		"discard": {run: (*Conn).discard, neverQueued: true},
		"watch":   {run: (*Conn).watch, neverQueued: true},
		"unwatch": {run: (*Conn).unwatch},
	})
}

// A transaction is the commands queued since MULTI.
type transaction struct {
	footprint
	cmds    []fsm.Cmd
	scripts fsm.ScriptSet
	db      uint8      // As the SELECTs queued so far will leave it.
	users   *acl.Users // Those that allowed its first command.
	doomed  bool
	mixed   bool // Some command is not simply for the slot's shard.
}

// watches are the keys that a connection watches.
type watches struct {
	footprint
	since map[fsm.WaitKey]fsm.Version
}

// A footprint sums up part of a request.
type footprint struct {
	size, args   int
	keyed, spans bool // Whether it has a key, and others in other slots than that one's.
	slot         uint16
}

func (f *footprint) addKeys(r *fsm.Request) {
	if r.Slot != fsm.NoSlot && !f.keyed {
		f.keyed, f.slot = true, r.Slot
	}
	f.spans = f.spans || r.Spans || (r.Slot != fsm.NoSlot && r.Slot != f.slot)
}

func (f *footprint) fits(size, args int) bool {
	return f.size+size <= shard.MaxRequestBytes && f.args+args <= maxArgs
}

func (t *transaction) doom() { t.doomed, t.cmds = true, nil }

// begin starts a transaction, unless one has been.
func (c *Conn) begin(args [][]byte) bool {
	if c.transaction != nil {
		return false
	}
	c.transaction = &transaction{footprint: c.watches.footprint, db: c.db, users: c.users}
	c.pipeline.AddReply(replyOK)
	c.expect(c.last, args, nil)
	return true
}

func (c *Conn) nestedMulti([][]byte) error { return resp.Error("ERR MULTI calls can not be nested") }

func (c *Conn) enqueue(cmd fsm.Cmd, request *fsm.Request) error {
	if cmd.Spec.Has(spec.NoMulti) {
		return resp.Error("ERR Command not allowed inside a transaction")
	}
	t, size := c.transaction, cmd.Size()+c.transaction.scripts.Add(cmd.Script)
	if !t.fits(size, len(cmd.Args)) {
		return errTransactionBig
	} else if cmd.Script != nil && t.scripts.Weight() > maxTransactionScriptBytes {
		return errTransactionScripts
	}
	if request.Slot != fsm.NoSlot {
		if err := c.pipeline.Check(request.Slot); err != nil {
			return err
		}
	}
	if cmd.Spec.Name == "select" {
		if db, err := commands.ParseDatabase(cmd.Args[1]); err == nil {
			t.db = db
		}
	}
	if !t.doomed {
		t.addKeys(request)
		t.mixed = t.mixed || cmd.Spec.Scope != spec.ScopeSlot
		t.size, t.args = t.size+size, t.args+len(cmd.Args)
		cmd.Args, cmd.DB = fsm.CloneArgs(cmd.Args), t.db
		t.cmds = append(t.cmds, cmd)
	}
	c.pipeline.AddReply(replyQueued)
	c.expect(nil, nil, nil)
	return nil
}

func (c *Conn) endTransaction() { c.transaction, c.watches = nil, watches{} }

// abort answers an EXEC that is itself invalid.
func (c *Conn) abort(err error) {
	c.runPipeline()
	c.endTransaction()
	c.writeError(resp.Error("EXECABORT Transaction discarded because of: " + string(bytes.TrimPrefix([]byte(err.Error()), []byte("ERR ")))))
}

func (c *Conn) discard([][]byte) error {
	if c.transaction == nil {
		return resp.Error("ERR DISCARD without MULTI")
	}
	c.endTransaction()
	c.out.OK()
	return nil
}

// request returns the transaction's request, without its commands.
func (c *Conn) request() fsm.Request {
	request := fsm.Request{Transaction: true, Proto: c.out.Proto, NoTouch: c.noTouch, Slot: fsm.NoSlot}
	request.Tracked = c.tracking != nil && !c.tracking.broadcast
	if t := c.transaction; t.keyed {
		request.Slot, request.Spans = t.slot, t.spans
	}
	for at, since := range c.watches.since {
		request.Watches = append(request.Watches, fsm.Watch{Key: []byte(at.Key), DB: at.DB, Since: since})
	}
	return request
}

// execPlain adds the usual transaction, of data commands in one slot, to the pipeline.
func (c *Conn) execPlain(args [][]byte) bool {
	t := c.transaction
	if t == nil || t.doomed || t.mixed || t.users != c.users || !t.keyed || (t.spans && !c.standalone()) {
		return false
	}
	request := c.request()
	request.Cmds = t.cmds
	c.pipeline.AddRequest(request)
	c.expect(c.last, args, t.cmds)
	c.endTransaction()
	return true
}

// exec sends the data commands to their shard as one request. The others, such as PING or
// CLIENT SETNAME, run here once that has succeeded, and their replies are put in their places.
func (c *Conn) exec([][]byte) error {
	t := c.transaction
	if t == nil {
		return resp.Error("ERR EXEC without MULTI")
	}
	defer c.endTransaction()
	switch {
	case t.doomed:
		return resp.Error("EXECABORT Transaction discarded because of previous errors.")
	case t.spans && !c.standalone():
		return route.ErrCrossSlot
	}
	request := c.request()
	onShard := func(cmd fsm.Cmd) bool {
		return cmd.Spec.RunsScript() || (commands.Of(cmd.Spec) != nil && (cmd.Spec.Scope != spec.ScopeConn || request.Slot != fsm.NoSlot))
	}
	denied := map[int]error{}
	for i := range t.cmds {
		if err := c.reauthorize(&t.cmds[i]); err != nil {
			denied[i] = err
		} else if onShard(t.cmds[i]) {
			request.Cmds = append(request.Cmds, t.cmds[i])
		}
	}
	if t.users != c.users && request.Size() > shard.MaxRequestBytes { // Scripts carry their user's rules.
		return errTransactionBig
	}

	outcome := c.pipeline.Transact(request)
	head, replies, _ := bytes.Cut(outcome.Reply, []byte("\r\n"))
	if !bytes.HasPrefix(head, []byte("*")) || string(head) == "*-1" {
		c.writeOutcome(&outcome)
		return nil
	}
	replies = bytes.Clone(replies) // The commands that run here may use the pipeline.
	if outcome.Denied != nil {
		c.logDenial(outcome.Denied)
	}
	c.out.Array(len(t.cmds))
	for i, cmd := range t.cmds {
		if denied[i] != nil {
			c.writeError(denied[i])
			continue
		} else if !onShard(cmd) {
			c.runAlone(cmd, fsm.Request{Slot: fsm.NoSlot, Proto: c.out.Proto})
			continue
		}
		size, _ := resp.Length(replies)
		if cmd.Spec.Has(spec.PubSub) {
			c.out.Int(c.server.hub.Audience(messageOf(cmd.Spec.Name == "spublish", cmd.Args)))
			c.server.hub.Throttle()
		} else {
			c.out.Raw(replies[:size])
		}
		c.countInner(cmd.Spec, replies[:size])
		replies = replies[size:]
	}
	c.charge(outcome.Cost)
	c.invalidateUndeclared(outcome.Undeclared)
	return nil
}

// watch learns the shard's version by a confirmed read. The transaction carries that, and the
// shard decides when it applies it.
func (c *Conn) watch(args [][]byte) error {
	if c.transaction != nil {
		return resp.Error("ERR WATCH inside MULTI is not allowed")
	}
	w, size := &c.watches, 0
	for _, key := range args[1:] {
		size += (&fsm.Watch{Key: key}).Size()
	}
	if !w.fits(size, len(args)-1) {
		return errTransactionBig
	}
	exists := fsm.Cmd{Spec: spec.Named("exists"), Args: append([][]byte{[]byte("exists")}, args[1:]...), DB: c.db}
	request := fsm.Request{Cmds: []fsm.Cmd{exists}, Proto: c.out.Proto, Transaction: true} // So never split.
	request.Slot, request.Spans = c.slotOf(exists.Spec, exists.Args)
	outcome := c.pipeline.Do(request)
	if outcome.Err != nil {
		return outcome.Err
	}
	if w.addKeys(&request); w.since == nil {
		w.since = map[fsm.WaitKey]fsm.Version{}
	}
	for _, key := range args[1:] {
		at := fsm.WaitKey{DB: c.db, Key: string(key)}
		if _, watched := w.since[at]; !watched {
			w.since[at] = outcome.Version
			w.size, w.args = w.size+(&fsm.Watch{Key: key}).Size(), w.args+1
		}
	}
	c.out.OK()
	return nil
}

func (c *Conn) unwatch([][]byte) error {
	c.watches = watches{}
	c.out.OK()
	return nil
}
