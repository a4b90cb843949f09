package admin

import (
	"bytes"
	"errors"
	"slices"

	"github.com/flotilla-kv/flotilla/cluster/catalog"
	"github.com/flotilla-kv/flotilla/fsm/glob"
	"github.com/flotilla-kv/flotilla/fsm/lua"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
)

// maxLibraryMatchSteps bounds the work of matching one library's name against a pattern.
const maxLibraryMatchSteps = 1 << 16

func init() {
	register(map[string]handler{
		"function|load": (*Admin).functionLoad, "function|delete": (*Admin).functionDelete, "function|flush": (*Admin).functionFlush,
		"function|dump": (*Admin).functionDump, "function|restore": (*Admin).functionRestore,
		"function|list": (*Admin).functionList, "function|stats": (*Admin).functionStats,
	})
}

// unquoted repeats a client's word in an error.
func unquoted(arg []byte) string {
	quoted := spec.Quote(arg, 128)
	return quoted[1 : len(quoted)-1]
}

func (a *Admin) functionLoad(out *resp.Writer, args [][]byte) error {
	edit := &catalog.Edit{Kind: catalog.LoadLibrary, Sources: args[len(args)-1:]}
	for _, option := range args[2 : len(args)-1] {
		if edit.Replace = true; !spec.Is(option, "replace") {
			return resp.Error("ERR Unknown option given: " + unquoted(option))
		}
	}
	libraries, err := edit.Compile()
	if err == nil {
		err = a.cluster.EditCatalog(a.ctx, edit)
	}
	if err == nil {
		out.BulkString(libraries[0].Library)
	}
	return err
}

func (a *Admin) functionDelete(out *resp.Writer, args [][]byte) error {
	return a.edit(out, &catalog.Edit{Kind: catalog.DeleteLibrary, Library: string(args[2])})
}

func (a *Admin) functionFlush(out *resp.Writer, args [][]byte) error {
	if len(args) > 3 {
		return spec.SubcommandError(args)
	} else if len(args) == 3 && !isFlushMode(args[2]) {
		return resp.Error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")
	}
	return a.edit(out, &catalog.Edit{Kind: catalog.SetLibraries})
}

func (a *Admin) functionDump(out *resp.Writer, _ [][]byte) error {
	err := a.cluster.AwaitCatalog()
	if err == nil {
		out.Bulk(rdb.FunctionPayload(catalog.SourcesOf(a.cluster.Catalog().Libraries())))
	}
	return err
}

func (a *Admin) functionRestore(out *resp.Writer, args [][]byte) (err error) {
	edit := &catalog.Edit{Kind: catalog.AddLibraries}
	switch {
	case len(args) > 4:
		return spec.SubcommandError(args)
	case len(args) == 3 || spec.Is(args[3], "append"):
	case spec.Is(args[3], "replace"):
		edit.Replace = true
	case spec.Is(args[3], "flush"):
		edit.Kind = catalog.SetLibraries
	default:
		return resp.Error("ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")
	}
	edit.Sources, err = rdb.ParseFunctionPayload(args[2], catalog.MaxLibraryBytes)
	if errors.Is(err, rdb.ErrChecksum) || errors.Is(err, rdb.ErrVersion) {
		return resp.Error("ERR DUMP payload version or checksum are wrong")
	} else if err != nil {
		return resp.Error("ERR cannot read the payload: " + err.Error())
	}
	return a.edit(out, edit)
}

func (a *Admin) functionList(out *resp.Writer, args [][]byte) error {
	var pattern []byte
	var withCode, filtered bool
	for options := args[2:]; len(options) > 0; options = options[1:] {
		switch {
		case !withCode && spec.Is(options[0], "withcode"):
			withCode = true
		case filtered || !spec.Is(options[0], "libraryname"):
			return resp.Error("ERR Unknown argument " + unquoted(options[0]))
		case len(options) == 1:
			return resp.Error("ERR library name argument was not given")
		default:
			filtered, pattern, options = true, bytes.ToLower(options[1]), options[1:]
		}
	}
	if err := a.cluster.AwaitCatalog(); err != nil {
		return err
	}
	libraries := slices.DeleteFunc(a.cluster.Catalog().Libraries(), func(library *lua.Script) bool {
		matched, _ := glob.MatchWithin(pattern, bytes.ToLower([]byte(library.Library)), maxLibraryMatchSteps)
		return filtered && !matched
	})
	out.Array(len(libraries))
	for _, library := range libraries {
		describeLibrary(out, library, withCode)
	}
	return nil
}

func describeLibrary(out *resp.Writer, library *lua.Script, withCode bool) {
	if withCode {
		out.Map(4)
	} else {
		out.Map(3)
	}
	for _, text := range []string{"library_name", library.Library, "engine", "LUA", "functions"} {
		out.BulkString(text)
	}
	out.Array(len(library.Functions))
	for _, f := range library.Functions {
		out.Map(3)
		for _, text := range []string{"name", f.Name, "description"} {
			out.BulkString(text)
		}
		if f.Description == "" {
			out.Null()
		} else {
			out.BulkString(f.Description)
		}
		out.BulkString("flags")
		out.Set(len(f.Flags.Names()))
		for _, flag := range f.Flags.Names() {
			out.Status(flag)
		}
	}
	if withCode {
		out.BulkString("library_code")
		out.Bulk(library.Source)
	}
}

func (a *Admin) functionStats(out *resp.Writer, _ [][]byte) error {
	if err := a.cluster.AwaitCatalog(); err != nil {
		return err
	}
	stats := a.cluster.Catalog().Stats()
	out.Map(2)
	out.BulkString("running_script")
	out.Null()
	out.BulkString("engines")
	out.Map(1)
	out.BulkString("LUA")
	out.Map(2)
	out.BulkString("libraries_count")
	out.Int(stats.Libraries)
	out.BulkString("functions_count")
	out.Int(stats.Functions)
	return nil
}
