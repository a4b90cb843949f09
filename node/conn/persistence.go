package conn

import (
	"io"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/persistence"
)

const errNoReplicas resp.Error = "ERR Flotilla cannot feed a Redis replica. " +
	"For a copy of the data, use flotilla backup, or redis-cli --rdb from Redis 6.2 or later"

func init() {
	register(map[string]handler{
		"replconf": {run: (*Conn).replconf},
		"shutdown": {run: (*Conn).shutdown},
		"sync":     {run: (*Conn).sync},
		"psync":    {run: func(*Conn, [][]byte) error { return errNoReplicas }},
	})
}

// dumpOptions are what REPLCONF has said.
type dumpOptions struct {
	marked        bool // The client knows a file's end by a mark, and needs no length first.
	fileOnly      bool // It wants no stream of changes after the file.
	onlyFunctions bool
}

func (c *Conn) replconf(args [][]byte) error {
	if len(args)%2 == 0 {
		return resp.ErrSyntax
	}
	for pair := range slices.Chunk(args[1:], 2) {
		switch name, value := pair[0], pair[1]; {
		case spec.Is(name, "capa"):
			c.dump.marked = c.dump.marked || spec.Is(value, "eof")
		case spec.Is(name, "rdb-only") && (spec.Is(value, "0") || spec.Is(value, "1")):
			c.dump.fileOnly = spec.Is(value, "1")
		case spec.Is(name, "rdb-filter-only") && spec.Is(value, "functions"):
			c.dump.onlyFunctions = true
		case spec.Is(name, "rdb-only"), spec.Is(name, "rdb-filter-only"):
			return resp.Error("ERR Unsupported " + string(name) + " option: " + spec.Quote(value, maxLabelBytes))
		default:
			return errNoReplicas
		}
	}
	c.out.OK()
	return nil
}

// sync sends a backup between two copies of a random mark, and ends the connection. Once the
// file has begun, a failure can only show as a missing mark.
func (c *Conn) sync([][]byte) error {
	if !c.dump.marked || !c.dump.fileOnly {
		return errNoReplicas
	}
	c.flush()
	c.holdPushes()
	transfer := &transfer{conn: c, mark: persistence.NewID()}
	err := c.admin.Backup(transfer, c.dump.onlyFunctions)
	if err == nil {
		_, err = io.WriteString(transfer, transfer.mark)
	}
	if err != nil && !transfer.begun {
		return resp.Error("ERR cannot back up: " + err.Error())
	} else if err != nil {
		c.server.log.Warn("a backup failed", "client", c.socket.RemoteAddr(), "error", err)
	}
	c.closing = true
	return nil
}

// A transfer writes a file to a client, at the client's pace.
type transfer struct {
	conn  *Conn
	mark  string
	begun bool
}

func (t *transfer) Write(b []byte) (int, error) {
	c := t.conn
	if !t.begun {
		t.begun = true
		c.send([]byte("$EOF:" + t.mark + "\r\n"))
	}
	if c.send(b); c.closing || c.killed.Load() {
		return 0, io.ErrClosedPipe
	}
	return len(b), c.outbox.Wait(tightOutputBytes)
}

// shutdown has no reply but the end of the connection, unless it fails.
func (c *Conn) shutdown(args [][]byte) error {
	err := c.admin.Shutdown(args)
	c.closing = c.closing || err == nil
	return err
}
