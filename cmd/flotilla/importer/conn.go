package importer

import (
	"bufio"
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
	"time"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
)

const (
	quietTimeout = time.Minute // For a server to send the next bytes. It is Redis's repl-timeout.
	bufferBytes  = 64 << 10
)

// An Endpoint says how to reach a server, and the others of its cluster.
type Endpoint client.Endpoint

// A conn is a connection to Flotilla or to Redis. It closes when its context ends.
type conn struct {
	socket net.Conn
	in     *bufio.Reader
	reply  []byte
	db     uint8
	forget func() bool
}

// dial opens every connection of this package.
func (e Endpoint) dial(ctx context.Context, addr string) (*conn, error) {
	socket, err := client.Endpoint(e).Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: socket, in: bufio.NewReaderSize(impatient{socket}, bufferBytes)}
	c.forget = context.AfterFunc(ctx, func() { _ = socket.Close() })
	switch {
	case e.User != "":
		_, err = c.do("AUTH", e.User, e.Password)
	case e.Password != "":
		_, err = c.do("AUTH", e.Password)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// ask runs one command on a connection of its own.
func (e Endpoint) ask(ctx context.Context, addr string, args ...string) (reply resp.Value, err error) {
	c, err := e.dial(ctx, addr)
	if err == nil {
		defer c.close()
		reply, err = c.do(args...)
	}
	if err != nil {
		err = fmt.Errorf("asking %s: %w", addr, err)
	}
	return reply, err
}

// impatient fails a read that brings nothing for quietTimeout.
type impatient struct{ net.Conn }

func (c impatient) Read(b []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(quietTimeout)) // If it is closed, Read says so.
	return c.Conn.Read(b)
}

func (c *conn) close() {
	c.forget()
	_ = c.socket.Close()
}

func (c *conn) send(args ...string) error {
	_, err := c.socket.Write(resp.AppendCommand(nil, resp.Args(args...)))
	return err
}

// do returns an error reply as a resp.Error.
func (c *conn) do(args ...string) (resp.Value, error) {
	if err := c.send(args...); err != nil {
		return resp.Value{}, err
	}
	reply, err := c.receive()
	return reply, cmp.Or(err, errorIn(reply))
}

// receive returns the next reply, which is valid until the one after is read.
func (c *conn) receive() (resp.Value, error) {
	if c.reply = c.reply[:0]; cap(c.reply) > batchBytes {
		c.reply = nil
	}
	var err error
	if c.reply, err = resp.AppendReply(c.reply, c.in); err != nil {
		return resp.Value{}, err
	}
	return resp.Decode(c.reply)
}

func errorIn(reply resp.Value) error {
	if reply.Type == '-' {
		return resp.Error(reply.Text)
	}
	return nil
}

// codeOf returns the first word of an error reply, or "" for any other error.
func codeOf(err error) string {
	reply, _ := errors.AsType[resp.Error](err)
	code, _, _ := strings.Cut(string(reply), " ")
	return code
}

// passing reports whether a later try may get past err.
func passing(err error) bool {
	return err != nil && slices.Contains(passingCodes, codeOf(err))
}

// The empty code is that of a connection's failure.
var passingCodes = []string{"", "MOVED", "TRYAGAIN", "CLUSTERDOWN", "LOADING", "UNCERTAIN", "NOMASTERLINK", "BUSY"}

func digits(n int64) []byte { return strconv.AppendInt(nil, n, 10) }

var errNotCommand = errors.New("the bytes are not a command")

// readCommand reads a command of an AOF or a replication stream, and says how many bytes it
// took. A line that is blank or an annotation gives no arguments. Only between commands is the
// error io.EOF.
func readCommand(src *bufio.Reader) (args [][]byte, size int64, err error) {
	if _, err := src.Peek(1); err != nil {
		return nil, 0, err
	}
	header := func(kind byte, limit int64) (int, error) {
		line, err := src.ReadSlice('\n')
		if size += int64(len(line)); err != nil {
			return 0, err
		}
		if kind == '*' && (line[0] == '#' || line[0] == '\n') {
			return 0, nil
		}
		n, ok := resp.ParseInt(bytes.TrimSpace(line[1:]))
		if line[0] != kind || !ok || n < 0 || n > limit {
			return 0, errNotCommand
		}
		return int(n), nil
	}
	count, err := header('*', 1<<31)
	for ; count > 0 && err == nil; count-- {
		var n int
		var arg []byte
		if n, err = header('$', rdb.MaxStringBytes); err == nil {
			arg, err = resp.AppendBytes(nil, src, n+2)
		}
		if err == nil && string(arg[n:]) != "\r\n" {
			err = errNotCommand
		} else if err == nil {
			args, size = append(args, arg[:n]), size+int64(n)+2
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return args, size, err
}

// An info is the fields of a reply to INFO.
type info map[string]string

func parseInfo(text []byte) info {
	fields := info{}
	for line := range strings.Lines(string(text)) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields
}

func (i info) number(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64)
	return n
}

func (e Endpoint) info(ctx context.Context, addr, section string) (info, error) {
	reply, err := e.ask(ctx, addr, "INFO", section)
	return parseInfo(reply.Text), err
}

// bracketed turns Redis's "host:port", which has no brackets for IPv6, into an address.
func bracketed(addr string) string {
	at := strings.LastIndexByte(addr, ':')
	return net.JoinHostPort(addr[:max(at, 0)], addr[at+1:])
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
