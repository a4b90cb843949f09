package conn

import (
	"context"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/admin"
)

// maxPauseMillis, a century, keeps the end of a pause within what a Duration holds.
const maxPauseMillis = 100 * 365 * 24 * 3600 * 1000

func init() {
	register(map[string]handler{"client|pause": {run: (*Conn).clientPause}, "client|unpause": {run: (*Conn).clientUnpause}})
}

// A pause holds back the commands that a node receives. It never changes, but is replaced.
type pause struct {
	until time.Time
	all   bool // Reads too.
}

func (c *Conn) clientPause(args [][]byte) error {
	millis, err := parseTimeout(args[2])
	all := len(args) == 3 || spec.Is(args[3], "all")
	switch {
	case len(args) > 4:
		return spec.SubcommandError(args)
	case !all && !spec.Is(args[3], "write"):
		return resp.Error("ERR CLIENT PAUSE mode must be WRITE or ALL")
	case err != nil:
		return err
	}
	for stored := false; !stored; {
		old, p := c.server.pause.Load(), &pause{time.Now().Add(time.Duration(min(millis, maxPauseMillis)) * time.Millisecond), all}
		if old != nil && time.Now().Before(old.until) { // A pause only ever gets longer and stricter.
			if p.all = p.all || old.all; old.until.After(p.until) {
				p.until = old.until
			}
		}
		stored = c.server.pause.CompareAndSwap(old, p)
	}
	c.out.OK()
	return nil
}

func (c *Conn) clientUnpause([][]byte) error {
	c.server.pause.Store(nil)
	c.server.unpaused.Raise()
	c.out.OK()
	return nil
}

// pausedFor returns how much longer a command must wait. Logging in and CLIENT UNPAUSE never do,
// so that a pause can always be ended.
func (c *Conn) pausedFor(command *spec.Command) time.Duration {
	p := c.server.pause.Load()
	if p == nil || c.mode == admin.SentinelMode || command.Has(spec.NoAuth) || command.Name == "client|unpause" {
		return 0
	}
	left := time.Until(p.until)
	if left <= 0 {
		c.server.pause.CompareAndSwap(p, nil)
		return 0
	}
	if p.all || mayWrite(command) || (command.Name == "exec" && c.transaction != nil &&
		slices.ContainsFunc(c.transaction.cmds, func(cmd fsm.Cmd) bool { return mayWrite(cmd.Spec) })) {
		return left
	}
	return 0
}

// mayWrite picks the commands that CLIENT PAUSE WRITE holds.
func mayWrite(command *spec.Command) bool {
	return command.Has(spec.Write) || (command.RunsScript() && !command.Has(spec.ReadOnly)) ||
		command.Name == "publish" || command.Name == "spublish" || command.Name == "pfcount"
}

// sitOutPause returns once a command may run, or the connection is closing.
func (c *Conn) sitOutPause(command *spec.Command) error {
	c.runPipeline()
	for !c.closing && c.pausedFor(command) > 0 {
		ctx, resume := c.suspend(fsm.Cmd{})
		c.awaitUnpause(ctx, command)
		if err := resume(); err != nil {
			return err
		}
	}
	c.verdict = verdict{}
	return nil
}

func (c *Conn) awaitUnpause(ctx context.Context, command *spec.Command) {
	unpaused := c.server.unpaused.Next()
	select {
	case <-time.After(c.pausedFor(command)):
	case <-unpaused:
	case <-ctx.Done():
	}
}
