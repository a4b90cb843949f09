package conn

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	errUnblocked   resp.Error = "UNBLOCKED client unblocked via CLIENT UNBLOCK"
	errBlockingBig resp.Error = "ERR a blocking command is limited to 256 KiB"
	// WAIT looks for copies beyond the majority often at first, and then ever more rarely.
	minCopiesInterval = time.Millisecond
	maxCopiesInterval = 250 * time.Millisecond
	// unblockTimeout is how long CLIENT UNBLOCK and KILL wait for an attempt that is in flight.
	unblockTimeout = time.Second
)

func init() {
	register(map[string]handler{"wait": {run: (*Conn).wait}, "waitaof": {run: (*Conn).waitAOF}})
}

// A suspension is a connection's wait in a blocking command.
type suspension struct {
	cancel  context.CancelCauseFunc
	resumed chan struct{}
	cmd     fsm.Cmd // What it waits in, if that is for keys.
}

// unblock ends the waits of connections, and reports whether there were any. It lets them
// withdraw first, or they could still take what the caller goes on to push.
func unblock(reason error, conns ...*Conn) bool {
	var ended []*suspension
	for _, c := range conns {
		if s := c.swapSuspension(nil); s != nil {
			s.cancel(reason)
			ended = append(ended, s)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), unblockTimeout)
	defer cancel()
	for _, s := range ended {
		select {
		case <-s.resumed:
		case <-ctx.Done():
		}
	}
	return len(ended) > 0
}

// suspend sends the replies so far, and returns a context that ends when the client hangs up
// or is unblocked. Resume returns the error that the command should then give, if any.
// The command's arguments do not outlive the call.
func (c *Conn) suspend(cmd fsm.Cmd) (_ context.Context, resume func() error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	resumed := make(chan struct{})
	c.swapSuspension(&suspension{cancel, resumed, cmd})
	c.verdict.metered = true // Waiting is not work.
	c.shedLargeBuffer()
	c.noteRefusals()
	c.flush()
	stopWatching := c.watchForHangUp(func() { cancel(errGone) })
	return ctx, func() error {
		c.swapSuspension(nil)
		close(resumed)
		stopWatching()
		c.holdPushes()
		cancel(nil)
		if reply, given := errors.AsType[resp.Error](context.Cause(ctx)); given {
			return reply
		}
		c.closing = c.closing || errors.Is(context.Cause(ctx), errGone)
		return nil
	}
}

var errGone = errors.New("the client has gone")

func (c *Conn) swapSuspension(s *suspension) (old *suspension) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old, c.suspension = c.suspension, s
	return old
}

// block runs a command that may wait for a key.
func (c *Conn) block(request fsm.Request) error {
	if request.Size() > shard.MaxBlockingBytes {
		c.runPipeline()
		return errBlockingBig
	}
	if c.largeSeat { // The arguments would keep the large buffer alive.
		request.Cmds[0].Args = fsm.CloneArgs(request.Cmds[0].Args)
	}
	resume := func() error { return nil }
	outcome := c.pipeline.Block(request, c.emit, func() <-chan struct{} {
		var ctx context.Context
		ctx, resume = c.suspend(fsm.Cmd{Spec: request.Cmds[0].Spec, Args: fsm.CloneArgs(request.Cmds[0].Args)})
		return ctx.Done()
	})
	switch err := resume(); {
	case outcome.Reply != nil || outcome.Err != nil:
		c.writeOutcome(&outcome)
	case err != nil:
		return err
	case !c.closing:
		c.out.NullArray()
	}
	return nil
}

// wait answers WAIT. Every acknowledged write is on a majority's disks already, so it waits
// only if asked for more copies than that.
func (c *Conn) wait(args [][]byte) error {
	wanted, ok := resp.ParseInt(args[1])
	if !ok {
		return resp.ErrNotInteger
	}
	copies, err := c.awaitCopies(wanted, args[2])
	if err == nil {
		c.out.Int(copies)
	}
	return err
}

func (c *Conn) waitAOF(args [][]byte) error {
	local, ok := resp.ParseInt(args[1])
	if !ok {
		return resp.ErrNotInteger
	} else if local < 0 || local > 1 {
		return resp.Error("ERR value is out of range, value must between 0 and 1")
	}
	wanted, ok := resp.ParseInt(args[2])
	if !ok || wanted < 0 {
		return resp.Error("ERR value is out of range, must be positive")
	}
	copies, err := c.awaitCopies(wanted, args[3])
	if err == nil {
		c.out.Array(2)
		c.out.Int(1)
		c.out.Int(copies)
	}
	return err
}

// parseTimeout reads the milliseconds of WAIT or CLIENT PAUSE.
func parseTimeout(arg []byte) (int64, error) {
	millis, ok := resp.ParseInt(arg)
	switch {
	case !ok:
		return 0, resp.Error("ERR timeout is not an integer or out of range")
	case millis < 0:
		return 0, resp.Error("ERR timeout is negative")
	case millis > math.MaxInt64-time.Now().UnixMilli():
		return 0, resp.Error("ERR timeout is out of range")
	}
	return millis, nil
}

func (c *Conn) awaitCopies(wanted int64, timeoutArg []byte) (copies int, err error) {
	millis, err := parseTimeout(timeoutArg)
	if err != nil {
		return 0, err
	}
	if copies = c.pipeline.Copies(); int64(copies) >= wanted || c.transaction != nil {
		return copies, nil
	}
	ctx, resume := c.suspend(fsm.Cmd{})
	started := time.Now()
	for ; int64(copies) < wanted && ctx.Err() == nil; copies = c.pipeline.Copies() {
		waited := time.Since(started)
		pause := min(max(waited/4, minCopiesInterval), maxCopiesInterval)
		if left := millis - waited.Milliseconds(); millis > 0 && left <= 0 {
			break
		} else if millis > 0 && left < pause.Milliseconds() {
			pause = time.Duration(left) * time.Millisecond
		}
		_ = signal.Sleep(ctx, pause) // The loop ends with ctx.
	}
	return copies, resume()
}
