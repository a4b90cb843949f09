package fsm

import (
	"bytes"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/lua"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

const (
	errNoScript    resp.Error = "NOSCRIPT No matching script. Please use EVAL."
	errNoFunction  resp.Error = "ERR Function not found"
	errNotReadOnly resp.Error = "ERR Can not execute a script with write flag using *_ro command."
	errNoCluster   resp.Error = "ERR Can not run script on cluster, 'no-cluster' flag is set."
)

// A ScriptSource says what the first argument of a command that runs a script is.
type ScriptSource uint8

// The sources of EVAL, EVALSHA and FCALL.
const (
	ByText ScriptSource = iota
	BySHA
	ByFunction
)

// SourceOf returns how a command that runs a script names it.
func SourceOf(command *spec.Command) ScriptSource {
	switch {
	case strings.HasPrefix(command.Name, "fcall"):
		return ByFunction
	case strings.HasPrefix(command.Name, "evalsha"):
		return BySHA
	}
	return ByText
}

// A target is the script, or the function of a library, that a command runs.
type target struct {
	script   *lua.Script
	function string
	flags    lua.Flags
	declared bool // It has a shebang, so flags tell the truth.
}

// target returns what cmd.Script has for the command. Its script is nil if there is nothing.
func (cmd *Cmd) target() target {
	script := cmd.Script
	if script == nil {
		return target{}
	} else if script.Library == "" {
		return target{script: script, flags: script.Flags, declared: script.Shebang}
	}
	for i := range script.Functions {
		if f := &script.Functions[i]; len(f.Name) == len(cmd.Args[1]) && bytes.EqualFold([]byte(f.Name), cmd.Args[1]) {
			return target{script: script, function: f.Name, flags: f.Flags, declared: true}
		}
	}
	return target{}
}

// ReadOnly reports whether the command is certain not to write.
func (cmd *Cmd) ReadOnly() bool {
	return cmd.Spec.Has(spec.ReadOnly) || (cmd.Script != nil && cmd.target().flags&lua.NoWrites != 0)
}

// needsMemory reports whether the command is refused while the node's memory is full.
func (cmd Cmd) needsMemory() bool { return cmd.Spec.Has(spec.DenyOOM) || cmd.target().needsMemory() }

func (t target) needsMemory() bool { return t.declared && t.flags&(lua.AllowOOM|lua.NoWrites) == 0 }

// resolve finds the command's target and counts its keys, with Redis's errors in Redis's order.
func (cmd Cmd) resolve(c *commands.Ctx) (t target, keys int, err error) {
	source := SourceOf(cmd.Spec)
	switch t = cmd.target(); {
	case t.script == nil && source == ByFunction:
		return t, 0, errNoFunction
	case t.script == nil && source == BySHA && len(cmd.Args[1]) != len(SHA{}):
		return t, 0, errNoScript
	}
	switch count, ok := resp.ParseInt(cmd.Args[2]); {
	case !ok && source == ByFunction:
		return t, 0, resp.Error("ERR Bad number of keys provided")
	case !ok:
		return t, 0, resp.ErrNotInteger
	case count > int64(len(cmd.Args)-3):
		return t, 0, resp.Error("ERR Number of keys can't be greater than number of args")
	case count < 0:
		return t, 0, resp.Error("ERR Number of keys can't be negative")
	default:
		keys = int(count)
	}
	switch {
	case t.script != nil:
	case source == BySHA:
		err = errNoScript
	case len(cmd.Args[1]) > MaxScriptBytes:
		err = errScriptTooBig
	default: // It did not compile on the connection, and every replica now finds out why.
		if err = c.Charge(len(cmd.Args[1]), lua.SourceByteSteps); err == nil {
			cmd.Script, err = Compile(cmd.Args[1], false)
			t = cmd.target()
		}
	}
	return t, keys, err
}

// runScript runs EVAL, EVALSHA or FCALL. An error does not undo what the script has written.
func (x *executor) runScript(s *State, r *Request, cmd *Cmd, seed uint64) error {
	t, keys, err := cmd.resolve(&x.ctx)
	readOnly := t.flags&lua.NoWrites != 0
	switch {
	case err != nil:
		return err
	case x.full && t.needsMemory():
		return errOOM
	case t.flags&lua.NoCluster != 0 && (!r.Wide || !x.whole(s)):
		return errNoCluster
	case t.declared && !readOnly && cmd.Spec.Has(spec.ReadOnly):
		return errNotReadOnly
	}

	// The script's commands write to x.out, also on a follower, so the script gets a writer of its own.
	h := &x.host
	h.x, h.state, h.request, h.db, h.seed = x, s, r, cmd.DB, seed
	h.user = cmd.User
	h.readOnly, h.refuseGrowth = readOnly || cmd.Spec.Has(spec.ReadOnly), x.full && !t.declared
	h.invocation = lua.Invocation{
		Script: t.script, Function: t.function, Keys: cmd.Args[3 : 3+keys], Args: cmd.Args[3+keys:],
		Seed: seed, Budget: &x.ctx.Budget, Host: h,
	}
	h.out, x.out, x.ctx.CanBlock = x.out, resp.Writer{Buf: h.replies}, false
	defer func() {
		replies := x.out.Buf[:0]
		if cap(replies) > maxIdleScriptReplyBytes {
			replies = nil
		}
		x.ctx.Budget = max(x.ctx.Budget, 0)
		x.out, *h = h.out, scriptHost{replies: replies}
	}()
	return lua.Run(&h.invocation, &h.out)
}
