package admin

import (
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const pureToken = "pure-token"

// An argument is a part of a command's syntax, as COMMAND DOCS describes it.
type argument struct {
	name, kind, token                 string
	optional, multiple, multipleToken bool
	parts                             []argument // Of a block or a oneof.
}

// splitOutside splits text at the separators that are not in brackets.
func splitOutside(text string, separator byte) (pieces []string) {
	depth, start := 0, 0
	for i, b := range []byte(text) {
		switch {
		case b == '[' || b == '<':
			depth++
		case b == ']' || b == '>':
			depth--
		case b == separator && depth == 0:
			pieces, start = append(pieces, text[start:i]), i+1
		}
	}
	return append(pieces, text[start:])
}

// repeated returns X if a word is "[X ...]".
func repeated(word string) (string, bool) {
	body, found := strings.CutSuffix(word, " ...]")
	return strings.TrimPrefix(body, "["), found
}

// parseSyntax reads the notation of spec.Command's Syntax.
func parseSyntax(text string) []argument {
	words := splitOutside(text, ' ')
	last := words[len(words)-1]
	if body, ok := repeated(last); ok && text == body+" "+last {
		return []argument{repeat(body)}
	}
	if choices := splitOutside(text, '|'); len(choices) > 1 {
		choice := argument{name: "choice", kind: "oneof"}
		for _, text := range choices {
			choice.parts = append(choice.parts, parseGroup(text))
		}
		return []argument{choice}
	}
	var args []argument
	for i, word := range words {
		body, ok := repeated(word)
		if !ok {
			args = append(args, parseWord(word))
		} else if n := len(splitOutside(body, ' ')); n <= len(args) && strings.Join(words[i-n:i], " ") == body {
			args = append(args[:len(args)-n], repeat(body))
		} else {
			args = append(args, repeat(body))
			args[len(args)-1].optional = true
		}
	}
	for i := 0; i+1 < len(args); i++ { // A keyword belongs to the value that follows it.
		if this, next := args[i], &args[i+1]; this.kind == pureToken && !this.optional && !next.optional && next.token == "" {
			next.token = this.token
			args = slices.Delete(args, i, i+1)
		}
	}
	return args
}

func parseGroup(text string) argument {
	args := parseSyntax(text)
	if len(args) == 1 {
		return args[0]
	}
	return argument{name: args[0].name + "-block", kind: "block", parts: args}
}

func repeat(text string) argument {
	arg := parseGroup(text)
	arg.multiple, arg.multipleToken = true, arg.token != ""
	return arg
}

func parseWord(word string) argument {
	switch {
	case word[0] == '[' || word[0] == '<':
		arg := parseGroup(word[1 : len(word)-1])
		arg.optional = arg.optional || word[0] == '['
		return arg
	case word == strings.ToUpper(word):
		return argument{name: strings.ToLower(word), kind: pureToken, token: word}
	case word == "key" || word == "pattern":
		return argument{name: word, kind: word}
	}
	return argument{name: word, kind: "string"}
}

func writeArguments(out *resp.Writer, args []argument) {
	out.Array(len(args))
	for _, arg := range args {
		texts := []string{"name", arg.name, "type", arg.kind}
		if arg.parts == nil {
			texts = append(texts, "display_text", arg.name)
		}
		if arg.token != "" {
			texts = append(texts, "token", arg.token)
		}
		var flags []string
		for i, set := range []bool{arg.optional, arg.multiple, arg.multipleToken} {
			if set {
				flags = append(flags, [...]string{"optional", "multiple", "multiple_token"}[i])
			}
		}
		out.Map(len(texts)/2 + min(len(flags), 1) + min(len(arg.parts), 1))
		writeTexts(out, texts...)
		if flags != nil {
			out.BulkString("flags")
			writeFlagNames(out, "", flags)
		}
		if arg.parts != nil {
			out.BulkString("arguments")
			writeArguments(out, arg.parts)
		}
	}
}
