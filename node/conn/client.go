package conn

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/hub"
)

// maxLabelBytes bounds a client's name, and its library's name and version.
const maxLabelBytes = 4096

func init() {
	register(map[string]handler{
		"client|id":      {run: (*Conn).clientID},
		"client|info":    {run: (*Conn).clientInfo},
		"client|list":    {run: (*Conn).clientList},
		"client|getname": {run: (*Conn).clientGetName},
		"client|setname": {run: (*Conn).clientSetName},
		"client|setinfo": {run: (*Conn).clientSetInfo},
		"client|kill":    {run: (*Conn).clientKill},
		"client|unblock": {run: (*Conn).clientUnblock},
		"client|help":    {run: help},
	})
}

// shown is what other connections may see of this one's own state, as of its last flush.
type shown struct {
	name, libName, libVersion string
	active                    time.Time
	last                      *spec.Command
	db                        uint8
	proto                     resp.Proto
	queued, queuedBytes       int // Commands in the transaction, or -1 outside one.
	commands                  int64
	watched                   int
	switches
	input, inputSize int
}

func (c *Conn) show() {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &c.shown
	s.name, s.active, s.last, s.db, s.proto = c.name, time.Now(), c.last, c.db, c.out.Proto
	s.switches = c.switches
	s.commands = c.tally.Merged
	s.watched, s.input, s.inputSize = len(c.watches.since), c.reader.pending(), len(c.reader.buf)
	if s.queued, s.queuedBytes = -1, 0; c.transaction != nil {
		s.queued, s.queuedBytes = len(c.transaction.cmds), c.transaction.size
	}
}

// describe returns the connection's line in CLIENT LIST.
func (c *Conn) describe() string {
	fd := -1
	_ = c.socket.Raw().Control(func(descriptor uintptr) { fd = int(descriptor) })
	c.mu.Lock()
	defer c.mu.Unlock()
	s, flags, last, output := &c.shown, "", "NULL", c.outbox.Queued()+len(c.pushed.Buf)
	for i, set := range []bool{c.monitoring.Load(), c.subscribed.Load(), s.queued >= 0, c.suspension != nil} {
		if set {
			flags += "OPxb"[i : i+1]
		}
	}
	trackingFlags, redirect := c.describeTracking()
	if flags += trackingFlags; s.noEvict {
		flags += "e"
	}
	if s.noTouch {
		flags += "T"
	}
	if flags == "" {
		flags = "N"
	}
	if s.last != nil {
		last = s.last.Name
	}
	return fmt.Sprintf("id=%d addr=%s laddr=%s fd=%d name=%s age=%d idle=%d flags=%s db=%d sub=%d psub=%d ssub=%d "+
		"multi=%d watch=%d qbuf=%d qbuf-free=%d argv-mem=0 multi-mem=%d rbs=0 rbp=0 obl=0 oll=0 omem=%d tot-mem=%d "+
		"events=r cmd=%s user=%s redir=%d resp=%d lib-name=%s lib-ver=%s\n",
		c.id, c.socket.RemoteAddr(), c.socket.LocalAddr(), fd, s.name, time.Since(c.born)/time.Second, time.Since(s.active)/time.Second,
		flags, s.db, len(c.topics[hub.Channel]), len(c.topics[hub.Pattern]), len(c.topics[hub.Sharded]),
		s.queued, s.watched, s.input, s.inputSize-s.input, s.queuedBytes, output, s.inputSize+s.queuedBytes+output+c.topicBytes,
		last, c.userName(), redirect, s.proto, s.libName, s.libVersion)
}

func (c *Conn) clientID([][]byte) error {
	c.out.Int64(c.id)
	return nil
}

func (c *Conn) clientInfo([][]byte) error {
	c.show()
	c.out.Verbatim(c.describe())
	return nil
}

// A filter picks connections.
type filter func(*Conn) bool

func typeFilter(name []byte) (filter, error) {
	switch strings.ToLower(string(name)) {
	case "normal", "pubsub":
		wanted := spec.Is(name, "pubsub")
		return func(other *Conn) bool { return other.subscribed.Load() == wanted }, nil
	case "master", "replica", "slave":
		return func(*Conn) bool { return false }, nil
	}
	return nil, resp.Error("ERR Unknown client type " + spec.Quote(name, maxLabelBytes))
}

func (s *Server) matching(filters ...filter) []*Conn {
	return slices.DeleteFunc(s.all(), func(c *Conn) bool {
		return slices.ContainsFunc(filters, func(f filter) bool { return !f(c) })
	})
}

func (c *Conn) clientList(args [][]byte) error {
	var listed []*Conn
	switch {
	case len(args) == 4 && spec.Is(args[2], "type"):
		pick, err := typeFilter(args[3])
		if err != nil {
			return err
		}
		listed = c.server.matching(pick)
	case len(args) > 3 && spec.Is(args[2], "id"):
		seen := map[int64]bool{} // Repeats would let a short request ask for a huge reply.
		for _, arg := range args[3:] {
			id, ok := resp.ParseInt(arg)
			if !ok {
				return resp.Error("ERR Invalid client ID")
			}
			if other := c.server.find(id); other != nil && !seen[id] {
				listed, seen[id] = append(listed, other), true
			}
		}
	case len(args) == 2:
		listed = c.server.all()
	default:
		return resp.ErrSyntax
	}
	c.show()
	var lines strings.Builder
	for _, other := range listed {
		lines.WriteString(other.describe())
	}
	c.out.Verbatim(lines.String())
	return nil
}

func (c *Conn) clientGetName([][]byte) error {
	if c.name == "" {
		c.out.Null()
	} else {
		c.out.BulkString(c.name)
	}
	return nil
}

// checkLabel keeps a client's own words from breaking the lines of CLIENT LIST.
func checkLabel(what string, label []byte) error {
	if slices.ContainsFunc(label, func(b byte) bool { return b < '!' || b > '~' }) {
		return resp.Error("ERR " + what + " cannot contain spaces, newlines or special characters.")
	}
	if len(label) > maxLabelBytes {
		return resp.Error(fmt.Sprintf("ERR %s cannot be longer than %d bytes.", what, maxLabelBytes))
	}
	return nil
}

func (c *Conn) clientSetName(args [][]byte) error {
	err := checkLabel("Client names", args[2])
	if err == nil {
		c.name = string(args[2])
		c.out.OK()
	}
	return err
}

func (c *Conn) clientSetInfo(args [][]byte) error {
	field := &c.shown.libName
	if spec.Is(args[2], "lib-ver") {
		field = &c.shown.libVersion
	} else if !spec.Is(args[2], "lib-name") {
		return resp.Error("ERR Unrecognized option " + spec.Quote(args[2], maxLabelBytes))
	}
	if err := checkLabel(string(args[2]), args[3]); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	*field = string(args[3])
	c.out.OK()
	return nil
}

func (c *Conn) clientKill(args [][]byte) error {
	options, oldForm := args[2:], len(args) == 3
	if oldForm {
		options = [][]byte{[]byte("addr"), args[2], []byte("skipme"), []byte("no")}
	}
	filters := map[string]filter{"skipme": func(other *Conn) bool { return other != c }}
	for ; len(options) > 0; options = options[2:] {
		if len(options) < 2 {
			return resp.ErrSyntax
		}
		name := strings.ToLower(string(options[0]))
		f, err := c.killFilter(name, options[1])
		if err != nil {
			return err
		}
		filters[name] = f
	}
	victims := c.server.matching(slices.Collect(maps.Values(filters))...)
	for _, victim := range victims {
		victim.kill()
		c.closing = c.closing || victim == c
	}
	unblock(errGone, victims...)
	switch {
	case !oldForm:
		c.out.Int(len(victims))
	case len(victims) == 0:
		return resp.Error("ERR No such client")
	default:
		c.out.OK()
	}
	return nil
}

// kill closes the connection once it has answered the commands in flight, or has had the time to.
func (c *Conn) kill() {
	c.interrupt()
	c.server.forget(c)
	time.AfterFunc(drainTimeout, func() { _ = c.socket.Close() })
}

func (c *Conn) killFilter(name string, arg []byte) (filter, error) {
	n, isNumber := resp.ParseInt(arg)
	switch {
	case name == "id" && (!isNumber || n < 1):
		return nil, resp.Error("ERR client-id should be greater than 0")
	case name == "id":
		return func(other *Conn) bool { return other.id == n }, nil
	case name == "maxage" && !isNumber:
		return nil, resp.Error("ERR maxage is not an integer or out of range")
	case name == "maxage" && n < 1:
		return nil, resp.Error("ERR maxage should be greater than 0")
	case name == "maxage":
		return func(other *Conn) bool { return int64(time.Since(other.born)/time.Second) >= n }, nil
	case name == "type":
		return typeFilter(arg)
	case name == "addr":
		return func(other *Conn) bool { return other.socket.RemoteAddr().String() == string(arg) }, nil
	case name == "laddr":
		return func(other *Conn) bool { return other.socket.LocalAddr().String() == string(arg) }, nil
	case name == "user" && (*c.users)[string(arg)] == nil:
		return nil, resp.Error("ERR No such user " + spec.Quote(arg, maxLabelBytes))
	case name == "user":
		return func(other *Conn) bool {
			other.mu.Lock()
			defer other.mu.Unlock()
			return other.userName() == string(arg)
		}, nil
	case name == "skipme" && spec.Is(arg, "no"):
		return func(*Conn) bool { return true }, nil
	case name == "skipme" && spec.Is(arg, "yes"):
		return func(other *Conn) bool { return other != c }, nil
	}
	return nil, resp.ErrSyntax
}

func (c *Conn) clientUnblock(args [][]byte) error {
	var reason error
	switch {
	case len(args) > 4:
		return spec.SubcommandError(args)
	case len(args) == 4 && spec.Is(args[3], "error"):
		reason = errUnblocked
	case len(args) == 4 && !spec.Is(args[3], "timeout"):
		return resp.Error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
	}
	id, ok := resp.ParseInt(args[2])
	if !ok {
		return resp.ErrNotInteger
	}
	other := c.server.find(id)
	c.out.Flag(other != nil && unblock(reason, other))
	return nil
}
