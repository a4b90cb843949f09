package lua

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	commandSteps = 200     // The Host charges for the rest of a command.
	logSteps     = 100_000 // High, so that a loop cannot fill the disk.
	maxLogBytes  = 1024
	numeralBytes = 32
	sliceBytes   = 24
)

func singleField(t *vm.Thread, name string, v vm.Value) *vm.Table {
	table := t.NewTable(0, 1)
	t.SetField(table, name, v)
	return table
}

// errorTable returns {err = text}. A text of one word has no code, and is given ERR.
func errorTable(t *vm.Thread, text string) *vm.Table {
	t.Alloc(len(text))
	code, message, ok := strings.Cut(vm.CString(text), " ")
	if !ok {
		code, message = "ERR", code
	}
	return singleField(t, "err", vm.String(code+" "+strings.Trim(message, "\r\n")))
}

func throw(t *vm.Thread, problem string) { t.Throw(errorTable(t, "ERR "+problem).Value()) }

// commandArgs copies the arguments for the Host, or says what is wrong with them.
func commandArgs(t *vm.Thread) (args [][]byte, problem string) {
	if t.ArgCount() == 0 {
		return nil, "Please specify at least one argument for this redis lib call"
	}
	size := 0
	for _, v := range t.Args() {
		if v.IsNumber() {
			size += numeralBytes
		} else if !v.IsString() {
			return nil, "Lua redis lib command arguments must be strings or integers"
		}
		size += len(v.Str())
	}
	t.Alloc(size + t.ArgCount()*sliceBytes)
	args, text := make([][]byte, t.ArgCount()), make([]byte, 0, size)
	for i, v := range t.Args() {
		start := len(text)
		if v.IsNumber() {
			text = appendArgument(text, v.Float())
		} else {
			text = append(text, v.Str()...)
		}
		args[i] = text[start:len(text):len(text)]
	}
	return args, ""
}

// appendArgument prints a number with all its digits, unlike tostring.
func appendArgument(dst []byte, f float64) []byte {
	if f == math.Trunc(f) && math.Abs(f) <= 1<<62 {
		return strconv.AppendInt(dst, int64(f), 10)
	}
	return resp.AppendDouble(dst, f)
}

// callCommand is redis.call, which raises errors, and redis.pcall, which returns them.
func callCommand(t *vm.Thread, raise bool) int {
	r := current(t)
	var result vm.Value
	args, problem := commandArgs(t)
	failed := problem != ""
	if failed {
		result = errorTable(t, "ERR "+problem).Value()
	} else {
		t.Charge(commandSteps)
		*r.Budget = t.Steps
		reply, err := r.Host.Call(args, r.proto)
		if t.Steps = *r.Budget; err != nil {
			t.Abort(err)
		}
		result, failed = decodeReply(t, reply), reply[0] == '-'
	}
	if failed && raise {
		t.Throw(result)
	}
	return t.Return(result)
}

func checkPermission(t *vm.Thread) int {
	args, problem := commandArgs(t)
	if problem != "" {
		throw(t, problem)
	}
	t.Charge(commandSteps)
	r := current(t)
	*r.Budget = t.Steps
	permitted, err := r.Host.Permits(args)
	t.Steps = *r.Budget
	if refusal, ok := errors.AsType[resp.Error](err); ok {
		t.Throw(errorTable(t, string(refusal)).Value())
	} else if err != nil {
		t.Abort(err)
	}
	return t.Return(vm.Bool(permitted))
}

const badReplyArguments = "ERR wrong number or type of arguments"

func errorReply(t *vm.Thread) int {
	text := strings.TrimPrefix(t.Arg(1).Str(), "-")
	if t.ArgCount() != 1 || !t.Arg(1).IsString() {
		text = badReplyArguments
	}
	return t.Return(errorTable(t, text).Value())
}

func statusReply(t *vm.Thread) int {
	if t.ArgCount() != 1 || !t.Arg(1).IsString() {
		return t.Return(errorTable(t, badReplyArguments).Value())
	}
	return t.Return(singleField(t, "ok", t.Arg(1)).Value())
}

func sha1OfArg(t *vm.Thread) int {
	if t.ArgCount() != 1 {
		throw(t, "wrong number of arguments")
	}
	s, _ := t.ToString(t.Arg(1))
	t.Alloc(200 + len(s))
	return t.Return(vm.String(sha1Hex([]byte(s))))
}

// setting returns the only argument as an integer, which is zero if it is no number.
func setting(t *vm.Thread, usage string) int64 {
	if t.ArgCount() != 1 {
		throw(t, usage)
	}
	f, _ := t.ToNumber(t.Arg(1))
	return vm.Truncate(f)
}

func setProtocol(t *vm.Thread) int {
	version := setting(t, "redis.setresp() requires one argument.")
	if version != 2 && version != 3 {
		throw(t, "RESP version must be 2 or 3.")
	}
	current(t).proto = resp.Proto(version)
	return 0
}

// setReplication only checks its argument: every replica runs the whole script.
func setReplication(t *vm.Thread) int {
	if mode := setting(t, "redis.set_repl() requires one argument."); mode < 0 || mode > 3 {
		throw(t, "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
	}
	return 0
}

func logMessage(t *vm.Thread) int {
	if t.ArgCount() < 2 {
		throw(t, "redis.log() requires two arguments or more.")
	}
	f, ok := t.ToNumber(t.Arg(1))
	if !ok {
		throw(t, "First argument must be a number (log level).")
	}
	level := vm.Truncate(f)
	if level < 0 || level > 3 {
		throw(t, "Invalid log level.")
	}
	t.Charge(logSteps >> (2 * (3 - level)))
	line := t.Buffer()
	for i, v := range t.Args()[1:] {
		if s, ok := t.ToString(v); ok {
			if i > 0 {
				line.AddByte(' ')
			}
			line.Add(s[:min(len(s), maxLogBytes)])
		}
	}
	// A library's top level runs for each call, and must not log each time.
	if r := current(t); !r.loading {
		r.Host.Log(int(level), line.Data[:min(len(line.Data), maxLogBytes)])
	}
	return 0
}
