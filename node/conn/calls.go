package conn

import (
	"bytes"
	"errors"
	"time"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/route"
	"github.com/flotilla-kv/flotilla/node/stats"
)

// An entry of the slow log shows this much of a command, as in Redis.
const maxSlowArgs, maxSlowArgBytes = 32, 128

// A call is a command whose reply will come from the pipeline.
type call struct {
	command *spec.Command // Nil if it is only being queued, and counts at EXEC.
	args    [][]byte
	inner   []fsm.Cmd // Those of an EXEC.
	muted   bool
}

// A verdict is what is known of the command that is being answered.
type verdict struct {
	end     stats.End
	cost    fsm.Cost
	metered bool // The cost is a shard's, or else leaves out a wait.
}

// accounts match replies to commands, to count and time them.
type accounts struct {
	tally    stats.Tally
	calls    []call // One for each request in the pipeline.
	answered int    // How many of those have had their replies.
	verdict  verdict
}

// expect notes the command whose request or reply has just been added to the pipeline.
func (c *Conn) expect(command *spec.Command, args [][]byte, inner []fsm.Cmd) {
	c.calls = append(c.calls, call{command, args, inner, c.muted})
}

// answer writes the pipeline's next outcome, and counts its command.
func (c *Conn) answer(o *route.Outcome) {
	next, muted := c.calls[c.answered], c.muted
	c.calls[c.answered] = call{}
	if c.answered++; c.answered == len(c.calls) {
		c.calls, c.answered = c.calls[:0], 0
	}
	c.mute(next.muted)
	c.writeOutcome(o)
	c.mute(muted)
	if next.inner != nil && bytes.HasPrefix(o.Reply, []byte("*")) {
		_, replies, _ := bytes.Cut(o.Reply, []byte("\r\n"))
		for i := 0; i < len(next.inner) && len(replies) > 0; i++ {
			size, _ := resp.Length(replies)
			c.countInner(next.inner[i].Spec, replies[:size])
			replies = replies[size:]
		}
	}
	if next.command != nil {
		c.count(next.command, next.args, o.Cost.Time)
	}
}

// judge notes what an outcome says of its command.
func (c *Conn) judge(o *route.Outcome) {
	c.verdict.end = c.endOf(o.Reply)
	if o.Err != nil {
		c.server.Figures.CountError([]byte(o.Err.Error()))
		if c.verdict.end = stats.Rejected; errors.Is(o.Err, route.ErrUncertain) {
			c.verdict.end = stats.Failed
		}
	}
	c.charge(o.Cost)
}

// charge notes what a shard has spent on the command, if one has.
func (c *Conn) charge(cost fsm.Cost) {
	c.verdict.cost.Add(cost)
	c.verdict.metered = c.verdict.metered || cost.Time > 0
}

// endOf counts a reply if it is an error.
func (c *Conn) endOf(reply []byte) stats.End {
	if len(reply) == 0 || reply[0] != '-' {
		return stats.Succeeded
	}
	c.server.Figures.CountError(reply[1:])
	return stats.Failed
}

// writeError answers with an error, and counts that.
func (c *Conn) writeError(err error) {
	c.server.Figures.CountError([]byte(err.Error()))
	c.out.Error(err)
}

// countInner counts a command that a shard ran in a transaction. Its time is EXEC's.
func (c *Conn) countInner(command *spec.Command, reply []byte) {
	c.tally.Count(command, stats.Untimed, c.endOf(reply))
}

// countRejected counts a command line that was refused, if it names a command.
func (c *Conn) countRejected(args [][]byte) {
	if command := spec.Lookup(args); command != nil {
		c.tally.Count(command, 0, stats.Rejected)
	}
}

// count closes the verdict on a command. It took the time elapsed, unless the verdict knows better.
func (c *Conn) count(command *spec.Command, args [][]byte, elapsed time.Duration) {
	v, figures := c.verdict, c.server.Figures
	if c.verdict = (verdict{}); v.metered {
		elapsed = v.cost.Time
	}
	c.tally.Hits, c.tally.Misses = c.tally.Hits+int64(v.cost.Hits), c.tally.Misses+int64(v.cost.Misses)
	if c.tally.Count(command, elapsed, v.end); v.end == stats.Rejected {
		return
	}
	if command.Has(spec.Fast) {
		figures.Spikes.Note("fast-command", elapsed)
	} else {
		figures.Spikes.Note("command", elapsed)
	}
	if figures.Slow.Wants(elapsed) {
		figures.Slow.Add(stats.SlowEntry{
			Took: elapsed, Args: showable(command, args, maxSlowArgs, maxSlowArgBytes), Client: c.socket.RemoteAddr().String(), Name: c.name,
		})
	}
}
