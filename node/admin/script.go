package admin

import (
	"github.com/flotilla-kv/flotilla/cluster/catalog"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

func init() {
	register(map[string]handler{
		"script|load": (*Admin).scriptLoad, "script|exists": (*Admin).scriptExists, "script|flush": (*Admin).scriptFlush,
		"script|debug": (*Admin).scriptDebug, "script|kill": (*Admin).notBusy, "function|kill": (*Admin).notBusy,
	})
}

func isFlushMode(arg []byte) bool { return spec.Is(arg, "sync") || spec.Is(arg, "async") }

// edit changes the catalog, and answers OK.
func (a *Admin) edit(out *resp.Writer, edit *catalog.Edit) error {
	err := a.cluster.EditCatalog(a.ctx, edit)
	if err == nil {
		out.OK()
	}
	return err
}

func (a *Admin) scriptLoad(out *resp.Writer, args [][]byte) error {
	edit := &catalog.Edit{Kind: catalog.LoadScripts, Sources: args[2:]}
	scripts, err := edit.Compile()
	if err == nil {
		err = a.cluster.EditCatalog(a.ctx, edit)
	}
	if err == nil {
		out.BulkString(scripts[0].SHA)
	}
	return err
}

func (a *Admin) scriptExists(out *resp.Writer, args [][]byte) error {
	_ = a.cluster.AwaitCatalog() // Failing that, the answer is still what EVALSHA would find here.
	out.Array(len(args) - 2)
	for _, sha := range args[2:] {
		out.Flag(a.cluster.Catalog().Script(sha) != nil)
	}
	return nil
}

func (a *Admin) scriptFlush(out *resp.Writer, args [][]byte) error {
	if len(args) > 3 || (len(args) == 3 && !isFlushMode(args[2])) {
		return resp.Error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	return a.edit(out, &catalog.Edit{Kind: catalog.FlushScripts})
}

func (*Admin) scriptDebug(out *resp.Writer, args [][]byte) error {
	switch mode := args[2]; {
	case spec.Is(mode, "no"):
		out.OK()
		return nil
	case spec.Is(mode, "yes"), spec.Is(mode, "sync"):
		return resp.Error("ERR there is no script debugger, as a script runs on every replica")
	}
	return resp.Error("ERR Use SCRIPT DEBUG YES/SYNC/NO")
}

// notBusy answers KILL. Nothing may stop a script on one replica that the others run to its end.
func (*Admin) notBusy(*resp.Writer, [][]byte) error {
	return resp.Error("NOTBUSY No scripts in execution right now.")
}
