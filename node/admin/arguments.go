package admin

import (
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

func writeArguments(out *resp.Writer, args []spec.Argument) {
	out.Array(len(args))
	for _, arg := range args {
		texts := []string{"name", arg.Name, "type", arg.Kind}
		if arg.Parts == nil {
			texts = append(texts, "display_text", arg.Name)
		}
		if arg.Token != "" {
			texts = append(texts, "token", arg.Token)
		}
		var flags []string
		for i, set := range []bool{arg.Optional, arg.Multiple, arg.MultipleToken} {
			if set {
				flags = append(flags, [...]string{"optional", "multiple", "multiple_token"}[i])
			}
		}
		out.Map(len(texts)/2 + min(len(flags), 1) + min(len(arg.Parts), 1))
		writeTexts(out, texts...)
		if flags != nil {
			out.BulkString("flags")
			writeFlagNames(out, "", flags)
		}
		if arg.Parts != nil {
			out.BulkString("arguments")
			writeArguments(out, arg.Parts)
		}
	}
}
