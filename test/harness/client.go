package harness

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/wire"
)

// refusalPause keeps a client from spinning while a shard has no leader.
const refusalPause = 5 * time.Millisecond

// ErrUnknown marks the error of a command that may or may not have been applied.
var ErrUnknown = errors.New("the outcome is unknown")

// A Fate is what a client can know of a command that it tried.
type Fate int

// The fates of a command.
const (
	Answered Fate = iota // It ran, though its reply may be an error such as WRONGTYPE.
	Refused              // It was certainly not applied.
	Unknown              // It may have been applied, or may be yet.
)

// A Result is the end of one try at one command.
type Result struct {
	Fate  Fate
	Reply resp.Value
	// Err is a resp.Error for an error reply, or else what the connection failed with.
	Err error
}

// Code returns the first word of an error reply, such as "MOVED", or "".
func (r Result) Code() string {
	if r.Reply.Type != '-' {
		return ""
	}
	code, _, _ := strings.Cut(string(r.Reply.Text), " ")
	return code
}

// Only returns the result with an array of one item replaced by that item.
func (r Result) Only() Result {
	if len(r.Reply.Items) == 1 {
		r.Reply = r.Reply.Items[0]
	}
	return r
}

// ResultOf says what a reply means.
func ResultOf(reply resp.Value) Result {
	r := Result{Reply: reply, Err: errorIn(reply)}
	switch r.Code() {
	case "MOVED", "TRYAGAIN", "CLUSTERDOWN", "LOADING", "EXECABORT":
		r.Fate = Refused
	case "UNCERTAIN":
		r.Fate = Unknown
	}
	return r
}

// A Client learns from MOVED where slots are served, and never resends a command that may
// have been applied. It is for one goroutine.
type Client struct {
	// Timeout, unless it is zero, replaces the usual wait for each reply.
	Timeout time.Duration
	// AlsoRefused lists more error codes, such as "OOM", whose fate is to be Refused.
	AlsoRefused []string
	// Observe, unless it is nil, is told how each Try ended.
	Observe func(key string, last Result)

	seeds  []string
	turn   int
	owners map[uint16]string
	conns  map[string]*wire.Conn
}

// NewClient returns a client that asks the nodes at addrs, in turn, for slots that it cannot place.
func NewClient(addrs ...string) *Client {
	return &Client{seeds: addrs, owners: map[uint16]string{}, conns: map[string]*wire.Conn{}}
}

// Reseed makes the client forget where slots are served, and ask the nodes at addrs from now on.
func (c *Client) Reseed(addrs ...string) {
	c.seeds = addrs
	clear(c.owners)
}

// Close closes the client's connections. It opens new ones if it is used again.
func (c *Client) Close() {
	for addr := range c.conns {
		c.hangUp(addr)
	}
}

func (c *Client) hangUp(addr string) {
	_ = c.conns[addr].Close()
	delete(c.conns, addr)
}

// Do runs a command whose first argument is its key. It tries again while the command is
// refused, for up to Patience. An error reply is a resp.Error.
func (c *Client) Do(args ...string) (resp.Value, error) {
	for deadline := time.Now().Add(Patience); ; {
		r := c.Try(args[1], args)[0]
		if r.Fate == Unknown {
			return r.Reply, fmt.Errorf("%w: %w", ErrUnknown, r.Err)
		} else if r.Fate == Answered || time.Now().After(deadline) {
			return r.Reply, r.Err
		}
	}
}

// Try sends commands once, as a pipeline, to the node that is thought to serve key. It returns
// a result for each. After a refusal that names no better node, it pauses briefly.
func (c *Client) Try(key string, commands ...[]string) []Result {
	slot := slots.Of([]byte(key))
	if c.owners[slot] == "" {
		c.owners[slot] = c.seeds[c.turn%len(c.seeds)]
		c.turn++
	}
	results := c.send(c.owners[slot], commands)
	last, moved := results[len(results)-1], slices.IndexFunc(results, func(r Result) bool { return r.Code() == "MOVED" })
	if c.Observe != nil {
		c.Observe(key, last)
	}
	switch {
	case moved >= 0:
		text := string(results[moved].Reply.Text)
		c.owners[slot] = text[strings.LastIndexByte(text, ' ')+1:]
	case last.Fate == Refused:
		time.Sleep(refusalPause)
		fallthrough
	case last.Fate == Unknown:
		delete(c.owners, slot)
	}
	return results
}

// Transact tries commands once between MULTI and EXEC, and returns the result of EXEC. If a
// watched key has changed, that is Refused.
func (c *Client) Transact(key string, commands ...[]string) Result {
	results := c.Try(key, slices.Concat([][]string{{"MULTI"}}, commands, [][]string{{"EXEC"}})...)
	exec := results[len(results)-1]
	if exec.Reply.Null {
		exec.Fate = Refused
	}
	return exec
}

// Watch watches keys and no others, and returns the result of reading them with MGET. Only if
// that is Answered will the next Transact go to the connection that watches.
func (c *Client) Watch(keys ...string) Result {
	results := c.Try(keys[0], []string{"UNWATCH"}, append([]string{"WATCH"}, keys...), append([]string{"MGET"}, keys...))
	if watch := results[1]; watch.Err != nil {
		return watch
	}
	return results[2]
}

func (c *Client) send(addr string, commands [][]string) []Result {
	if c.conns[addr] == nil {
		conn, err := wire.Dial(addr)
		if err != nil {
			return slices.Repeat([]Result{{Fate: Refused, Err: err}}, len(commands))
		}
		conn.Timeout, c.conns[addr] = cmp.Or(c.Timeout, conn.Timeout), conn
	}
	replies, err := c.conns[addr].Pipeline(commands...)
	if err != nil {
		c.hangUp(addr)
	}
	results := slices.Repeat([]Result{{Fate: Unknown, Err: err}}, len(commands))
	for i, reply := range replies {
		if results[i] = ResultOf(reply); slices.Contains(c.AlsoRefused, results[i].Code()) {
			results[i].Fate = Refused
		}
	}
	return results
}
