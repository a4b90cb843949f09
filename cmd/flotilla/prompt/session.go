package prompt

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

const maxRedirects = 16

var (
	errQuit        = errors.New("quit")
	errInterrupted = errors.New("interrupted")
)

// A session is one connection at a time, to whichever node the last command needed. It sends a
// command again only after MOVED, which means that it was not applied.
type session struct {
	endpoint client.Endpoint
	out      *printer
	addrs    []string // The nodes that it has been connected to, the current one first.
	conn     *conn    // Nil between connections.
	setup
	tx transaction
}

// A setup is what a new connection must be told, to be like the last.
type setup struct {
	login           [][]byte // The arguments of AUTH.
	proto, name, db string
}

func (s setup) commands() (commands [][][]byte) {
	if s.login != nil {
		commands = append(commands, append(resp.Args("AUTH"), s.login...))
	}
	for _, command := range [][]string{{"HELLO", s.proto}, {"CLIENT", "SETNAME", s.name}, {"SELECT", s.db}} {
		if command[len(command)-1] != "" {
			commands = append(commands, resp.Args(command...))
		}
	}
	return commands
}

// note follows a command that has succeeded.
func (s *setup) note(args [][]byte) {
	switch name := nameOf(args); {
	case name == "auth":
		s.login = args[1:]
	case name == "select":
		s.db = string(args[1])
	case name == "client|setname":
		s.name = string(args[2])
	case name == "reset":
		*s = setup{}
	case name == "hello" && len(args) > 1:
		s.proto = string(args[1])
		for options := args[2:]; len(options) >= 2; {
			if spec.Is(options[0], "auth") && len(options) >= 3 {
				s.login, options = options[1:3], options[3:]
			} else {
				s.name, options = string(options[1]), options[2:]
			}
		}
	}
}

func newSession(endpoint client.Endpoint, db uint, out *printer) *session {
	s := &session{endpoint: endpoint, out: out, addrs: []string{endpoint.Addr}}
	if endpoint.User != "" {
		s.login = resp.Args(endpoint.User, endpoint.Password)
	} else if endpoint.Password != "" {
		s.login = resp.Args(endpoint.Password)
	}
	if db != 0 {
		s.db = strconv.FormatUint(uint64(db), 10)
	}
	return s
}

// nameOf returns the table's name for a command, or "" if it is unknown or has too few arguments.
func nameOf(args [][]byte) string {
	if command := spec.Lookup(args); command != nil && command.Accepts(len(args)) {
		return command.Name
	}
	return ""
}

func (s *session) prompt() string {
	text := escape(s.addrs[0])
	if s.db != "" && s.db != "0" {
		text += "[" + escape(s.db) + "]"
	}
	if s.tx.open {
		text += "(TX)"
	}
	return text + "> "
}

// run sends a command and prints its replies. An error means that it got none.
func (s *session) run(ctx context.Context, args [][]byte) error {
	name := nameOf(args)
	switch {
	case name == "quit" || spec.Is(args[0], "exit"):
		return errQuit
	case spec.Is(args[0], "help"):
		return s.out.help(args[1:])
	case name == "sync" || name == "psync":
		return errors.New("use `flotilla backup` for an RDB file")
	case name == "client|reply" && !spec.Is(args[2], "on"):
		return errors.New("replies cannot be turned off here, as each is waited for")
	}
	if s.conn != nil && !s.conn.drain(s.out.push) {
		s.hangUp()
	}
	if handled, err := s.tx.whileLost(name); err != nil {
		return err
	} else if handled {
		return s.out.reply(name, resp.Value{Type: '+', Text: []byte("OK")})
	}
	reply, err := s.exchange(ctx, args)
	if name == "shutdown" && errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	for _, done := range s.tx.note(args, reply) {
		s.note(done)
	}
	if err := s.out.reply(name, reply); err != nil || isError(reply) || s.tx.open {
		return err
	}
	return s.printLaterReplies(ctx, name, len(args))
}

// exchange returns the reply of the node that serves a command.
func (s *session) exchange(ctx context.Context, args [][]byte) (resp.Value, error) {
	if err := s.connect(ctx); err != nil {
		return resp.Value{}, err
	}
	for redirects := 0; ; redirects++ {
		reply, err := s.ask(ctx, args)
		if err != nil {
			return reply, s.unanswered(ctx, args, err)
		}
		slot, addr, moved := redirectIn(reply)
		if !moved || redirects == maxRedirects {
			return reply, nil
		} else if why := s.tx.whyItStays(); why != "" {
			s.out.remark("-> Not redirected: " + why)
			return reply, nil
		}
		s.out.remark("-> Redirected to slot [" + slot + "] located at " + addr)
		if err := s.moveTo(ctx, addr); err != nil {
			s.hangUp()
			return reply, err
		}
		for _, queued := range s.tx.queued {
			if reply, err = s.ask(ctx, queued); err != nil {
				return reply, s.unanswered(ctx, queued, err)
			} else if isError(reply) {
				return s.failTransaction(args, reply), nil
			}
		}
	}
}

// failTransaction returns the reply for args, after a new node has refused an earlier command of
// their transaction.
func (s *session) failTransaction(args [][]byte, refusal resp.Value) resp.Value {
	if nameOf(args) == "exec" {
		s.hangUp() // That node still has it open.
	}
	if _, _, moved := redirectIn(refusal); moved {
		refusal.Text = []byte("CROSSSLOT Keys in request don't hash to the same slot")
	}
	return refusal
}

func redirectIn(reply resp.Value) (slot, addr string, moved bool) {
	if !isError(reply) || !bytes.HasPrefix(reply.Text, []byte("MOVED ")) {
		return "", "", false
	}
	slot, addr, _ = strings.Cut(string(reply.Text[len("MOVED "):]), " ")
	at := strings.LastIndexByte(addr, ':')
	return slot, net.JoinHostPort(strings.Trim(addr[:max(at, 0)], "[]"), addr[at+1:]), true
}

// ask prints the pushes that come before the reply.
func (s *session) ask(ctx context.Context, args [][]byte) (reply resp.Value, err error) {
	for err = s.conn.send(ctx, args); err == nil; s.out.push(reply) {
		reply, err = s.conn.receive(ctx)
		if err != nil || reply.Type != '>' || strings.HasSuffix(nameOf(args), "subscribe") {
			break
		}
	}
	return reply, err
}

// unanswered gives up the connection, and says what is known of the command.
func (s *session) unanswered(ctx context.Context, args [][]byte, err error) error {
	if err = fmt.Errorf("lost the connection to %s: %w", s.addrs[0], err); ctx.Err() != nil {
		err = errInterrupted
	}
	s.hangUp()
	switch command := spec.Lookup(args); {
	case nameOf(args) == "exec":
		s.tx = transaction{}
	case s.tx.open || (command != nil && command.Has(spec.ReadOnly)):
		return err
	}
	return fmt.Errorf("%w; the command may or may not have been applied", err)
}

// printLaterReplies is for the commands that have more than one.
func (s *session) printLaterReplies(ctx context.Context, name string, args int) error {
	left := 0
	switch name {
	case "unsubscribe", "punsubscribe", "sunsubscribe":
		left = max(args-2, 0)
	case "subscribe", "psubscribe", "ssubscribe", "monitor":
		left = -1
		s.out.remark("Listening. Ctrl-C stops.")
		defer s.hangUp()
	}
	for ; left != 0; left-- {
		reply, err := s.conn.receive(ctx)
		if err != nil {
			if s.hangUp(); ctx.Err() != nil {
				return nil
			}
			return fmt.Errorf("lost the connection to %s: %w", s.addrs[0], err)
		} else if err := s.out.reply(name, reply); err != nil {
			return err
		}
	}
	return nil
}

// connect makes sure of a connection: to the current node, or else to one from before.
func (s *session) connect(ctx context.Context) (first error) {
	if s.conn != nil {
		return nil
	}
	for _, addr := range slices.Clone(s.addrs) {
		err := s.moveTo(ctx, addr)
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return first
}

// moveTo replaces the connection, unless the new one fails.
func (s *session) moveTo(ctx context.Context, addr string) error {
	socket, err := s.endpoint.Dial(ctx, addr)
	if err != nil {
		return fmt.Errorf("cannot connect to %s: %w", addr, err)
	}
	former := s.conn
	s.conn = newConn(socket)
	for _, args := range s.commands() {
		reply, err := s.ask(ctx, args)
		if err == nil && isError(reply) {
			err = resp.Error(reply.Text)
		}
		if err != nil {
			s.conn.close()
			s.conn = former
			return fmt.Errorf("%s on %s: %w", args[0], addr, err)
		}
	}
	if former != nil {
		former.close()
	}
	s.addrs = slices.Insert(slices.DeleteFunc(s.addrs, func(known string) bool { return known == addr }), 0, addr)
	return nil
}

func (s *session) hangUp() {
	if s.conn != nil {
		s.conn.close()
	}
	s.conn, s.tx.lost = nil, s.tx.open || s.tx.watching
}
