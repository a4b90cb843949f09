package conn

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/admin"
)

const (
	// MONITOR shows this much of a command.
	maxMonitoredArgs, maxMonitoredArgBytes = 1024, 16 << 10

	errMonitorKeys resp.Error = "ERR Replica can't interact with the keyspace"
)

func init() { register(map[string]handler{"monitor": {run: (*Conn).monitor}}) }

func (c *Conn) monitor([][]byte) error {
	if c.transaction != nil {
		return resp.Error("ERR MONITOR isn't allowed for DENY BLOCKING client")
	}
	c.setMonitoring(true)
	c.out.OK()
	return nil
}

func (c *Conn) setMonitoring(on bool) {
	if c.monitoring.Swap(on) == on {
		return
	}
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	var monitors []*Conn
	if old := s.monitors.Load(); old != nil {
		monitors = slices.DeleteFunc(slices.Clone(*old), func(other *Conn) bool { return other == c })
	}
	if on {
		monitors = append(monitors, c)
	}
	s.monitors.Store(&monitors)
}

// tellMonitors shows a command that has arrived. As in Redis, those for administrators are left out.
func (c *Conn) tellMonitors(command *spec.Command, args [][]byte) {
	monitors := c.server.monitors.Load()
	if monitors == nil || len(*monitors) == 0 || command.Has(spec.Admin) || c.mode == admin.SentinelMode {
		return
	}
	micros, db := time.Now().UnixMicro(), c.db
	if c.transaction != nil {
		db = c.transaction.db
	}
	line := fmt.Appendf(nil, "+%d.%06d [%d %s]", micros/1e6, micros%1e6, db, c.socket.RemoteAddr())
	for _, arg := range showable(command, args, maxMonitoredArgs, maxMonitoredArgBytes) {
		line = appendQuoted(append(line, ' '), arg)
	}
	line = append(line, "\r\n"...)
	for _, m := range *monitors {
		m.mu.Lock()
		if m.monitoring.Load() && m.mayPush() {
			m.pushed.Raw(line)
			m.ringPushes()
		}
		m.mu.Unlock()
	}
}

// appendQuoted quotes text as redis-cli reads it.
func appendQuoted(line []byte, text string) []byte {
	const special, escapes, digits = "\\\"\n\r\t\a\b", `\"nrtab`, "0123456789abcdef"
	line = append(line, '"')
	for _, b := range []byte(text) {
		if i := strings.IndexByte(special, b); i >= 0 {
			line = append(line, '\\', escapes[i])
		} else if b < ' ' || b > '~' {
			line = append(line, '\\', 'x', digits[b>>4], digits[b&15])
		} else {
			line = append(line, b)
		}
	}
	return append(line, '"')
}
