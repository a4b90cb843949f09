package lua

import (
	"bytes"
	"math"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	maxReplyDepth = 100 // With a transaction around it, a reply stays within what resp.Decode reads.
	replyBytes    = 24  // The framing of one value.
)

// A decoder turns a command's reply into Lua values. The reply is trusted to be well formed.
type decoder struct {
	t    *vm.Thread
	rest []byte
}

func decodeReply(t *vm.Thread, reply []byte) vm.Value {
	t.Alloc(len(reply))
	if reply[0] != ':' {
		reply = bytes.Clone(reply) // All its strings share this one copy.
	}
	d := decoder{t, reply}
	return d.value()
}

func (d *decoder) take(n int) []byte {
	taken := d.rest[:n]
	d.rest = d.rest[n+len("\r\n"):]
	return taken
}

func (d *decoder) wrap(name string, v vm.Value) vm.Value { return singleField(d.t, name, v).Value() }

func (d *decoder) value() vm.Value {
	t := d.t
	t.Charge(8 * vm.NodeSteps)
	line := d.take(bytes.IndexByte(d.rest, '\n') - 1)
	kind, text := line[0], line[1:]
	switch kind {
	case '_':
		return vm.Nil
	case '#':
		return vm.Bool(text[0] == 't')
	case '+':
		return d.wrap("ok", vm.Bytes(text))
	case '(':
		return d.wrap("big_number", vm.Bytes(text))
	case ',':
		f, _ := t.ToNumber(vm.Bytes(text))
		return d.wrap("double", vm.Number(f))
	case '-':
		table := errorTable(t, string(text))
		t.SetField(table, "ignore_error_stats_update", vm.True)
		return table.Value()
	}
	n, _ := resp.ParseInt(text)
	switch {
	case kind == ':':
		return vm.Number(float64(n))
	case n < 0:
		return vm.False
	case kind == '$':
		return vm.Bytes(d.take(int(n)))
	case kind == '=':
		format, content, _ := bytes.Cut(d.take(int(n)), []byte(":"))
		table := singleField(t, "string", vm.Bytes(content))
		t.SetField(table, "format", vm.Bytes(format))
		return d.wrap("verbatim_string", table.Value())
	}
	return d.aggregate(kind, int(n))
}

func (d *decoder) aggregate(kind byte, n int) vm.Value {
	t := d.t
	if kind != '%' && kind != '~' {
		list := t.NewTable(n, 0)
		for range n {
			t.Append(list, d.value())
		}
		return list.Value()
	}
	table := t.NewTable(0, n)
	if kind == '~' {
		for range n {
			t.RawSet(table, d.value(), vm.True)
		}
		return d.wrap("set", table.Value())
	}
	for range n {
		t.RawSet(table, d.value(), d.value())
	}
	return d.wrap("map", table.Value())
}

// A replier writes a script's result. What it charges does not depend on the writer.
type replier struct {
	t     *vm.Thread
	out   *resp.Writer
	proto resp.Proto // The script's, which decides what a boolean is.
}

func (r replier) reply(v vm.Value, depth int) {
	r.t.Alloc(replyBytes + len(v.Str()))
	switch kind := v.Kind(); {
	case kind == vm.KindString:
		r.out.BulkString(v.Str())
	case kind == vm.KindNumber:
		r.out.Int64(vm.Truncate(v.Float()))
	case kind == vm.KindBool && r.proto == resp.RESP3:
		r.out.Bool(v.Truthy())
	case v == vm.True:
		r.out.Int(1)
	case kind != vm.KindTable:
		r.out.Null()
	case depth >= maxReplyDepth:
		r.t.Alloc(2 * replyBytes)
		r.out.Error(resp.Error("ERR reached lua stack limit"))
	case !r.scalar(v.Table()):
		r.aggregate(v.Table(), depth+1)
	}
}

// text returns a field that is a string, and pays for copying it.
func (r replier) text(table *vm.Table, name string) (string, bool) {
	v := table.Field(name)
	r.t.Alloc(2 * len(v.Str()))
	return v.Str(), v.IsString()
}

// scalar writes a table that stands for a single value, and reports whether it was one.
func (r replier) scalar(table *vm.Table) bool {
	r.t.Charge(16 * vm.NodeSteps)
	if s, ok := r.text(table, "err"); ok {
		r.out.Error(resp.Error(strings.TrimRight(vm.CString(s), "\r\n")))
	} else if s, ok := r.text(table, "ok"); ok {
		r.out.Status(vm.CString(s))
	} else if v := table.Field("double"); v.IsNumber() {
		r.double(v.Float())
	} else if s, ok := r.text(table, "big_number"); ok {
		r.bigNumber(strings.NewReplacer("\r", " ", "\n", " ").Replace(s))
	} else {
		return r.verbatim(table.Field("verbatim_string").Table())
	}
	return true
}

func (r replier) double(f float64) {
	r.t.Charge(vm.NumeralSteps)
	if math.IsNaN(f) {
		r.out.DoubleText([]byte("nan"))
	} else {
		r.out.Double(f)
	}
}

func (r replier) bigNumber(digits string) {
	r.t.Charge(8 * vm.NumeralSteps)
	r.out.BigNumber(digits)
}

func (r replier) verbatim(table *vm.Table) bool {
	format, hasFormat := r.text(table, "format")
	content, hasContent := r.text(table, "string")
	if hasFormat && hasContent {
		r.out.VerbatimAs((vm.CString(format) + "   ")[:3], content)
	}
	return hasFormat && hasContent
}

func (r replier) aggregate(table *vm.Table, depth int) {
	t := r.t
	if entries := table.Field("map").Table(); entries != nil {
		r.out.Map(keyCount(t, entries))
		for key, v := range t.All(entries) {
			r.reply(key, depth)
			r.reply(v, depth)
		}
	} else if members := table.Field("set").Table(); members != nil {
		r.out.Set(keyCount(t, members))
		for key := range t.All(members) {
			r.reply(key, depth)
		}
	} else {
		n := sequenceLength(t, table)
		r.out.Array(n)
		for i := range n {
			r.reply(t.RawGet(table, vm.Int(i+1)), depth)
		}
	}
}

func keyCount(t *vm.Thread, table *vm.Table) (n int) {
	for range t.All(table) {
		n++
	}
	return n
}

// sequenceLength returns the number of items before the first nil.
func sequenceLength(t *vm.Thread, table *vm.Table) (n int) {
	for !t.RawGet(table, vm.Int(n+1)).IsNil() {
		t.Charge(vm.NodeSteps)
		n++
	}
	return n
}
