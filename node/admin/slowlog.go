package admin

import (
	"math"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

const defaultSlowEntries = 10

func init() {
	register(map[string]handler{
		"slowlog|get": (*Admin).slowLogGet,
		"slowlog|len": func(a *Admin, out *resp.Writer, _ [][]byte) error {
			out.Int(a.figures.Slow.Len())
			return nil
		},
		"slowlog|reset": func(a *Admin, out *resp.Writer, _ [][]byte) error {
			a.figures.Slow.Reset()
			out.OK()
			return nil
		},
	})
}

func (a *Admin) slowLogGet(out *resp.Writer, args [][]byte) error {
	count, ok := int64(defaultSlowEntries), true
	if len(args) > 3 {
		return spec.SubcommandError(args)
	} else if len(args) == 3 {
		count, ok = resp.ParseInt(args[2])
	}
	if !ok || count < -1 {
		return resp.Error("ERR count should be greater than or equal to -1")
	} else if count == -1 || count > math.MaxInt32 {
		count = math.MaxInt32
	}
	entries := a.figures.Slow.Latest(int(count))
	out.Array(len(entries))
	for _, e := range entries {
		out.Array(6)
		writeNumbers(out, e.ID, e.At.Unix(), e.Took.Microseconds())
		out.Array(len(e.Args))
		writeTexts(out, e.Args...)
		writeTexts(out, e.Client, e.Name)
	}
	return nil
}

func writeNumbers(out *resp.Writer, numbers ...int64) {
	for _, n := range numbers {
		out.Int64(n)
	}
}
