package conn

import (
	"time"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/lua"
)

// runScript takes EVAL, EVALSHA or FCALL. One that declares no keys is tried on this node, and
// goes to a shard only if it reaches for a key. So does one that can only fail.
func (c *Conn) runScript(cmd fsm.Cmd, request fsm.Request) (err error) {
	if cmd.Script, err = c.findScript(&cmd); err != nil {
		return err
	}
	cmd.User, request.Tracked = c.scriptUser(), c.tracking.tracksReads(c.caching)
	if request.Slot == fsm.NoSlot || (cmd.Script == nil && c.transaction == nil) {
		started := time.Now()
		trial := c.pipeline.Try(fsm.Request{Cmds: []fsm.Cmd{cmd}, Proto: c.out.Proto})
		if request.Slot = trial.Slot; trial.Slot == fsm.NoSlot && c.transaction == nil {
			took := time.Since(started)
			c.runPipeline()
			c.writeOutcome(c.pipeline.Accept(trial))
			c.count(cmd.Spec, cmd.Args, took)
			if len(trial.Messages) > 0 {
				c.server.hub.Throttle()
			}
			return nil
		}
	}
	if c.transaction != nil {
		return c.enqueue(cmd, &request)
	}
	c.pipeline.Add(cmd, request)
	c.expect(cmd.Spec, cmd.Args, nil)
	return nil
}

// findScript returns the script that a command names, or nil. Running the command tells why not.
func (c *Conn) findScript(cmd *fsm.Cmd) (*lua.Script, error) {
	cluster, name := c.backend.cluster, cmd.Args[1]
	switch fsm.SourceOf(cmd.Spec) {
	case fsm.ByText:
		return cluster.Catalog().Eval(name), nil
	case fsm.BySHA:
		if script := cluster.Catalog().Script(name); script != nil {
			return script, nil
		}
		// Failing that, NOSCRIPT makes a client send the text, which needs no control group.
		_ = cluster.AwaitCatalog()
		return cluster.Catalog().Script(name), nil
	default:
		err := cluster.AwaitCatalog()
		return cluster.Catalog().Function(name), err
	}
}
