package spec

import (
	"slices"
	"strings"
)

// The kinds of Argument that are not one value.
const (
	PureToken = "pure-token"
	OneOf     = "oneof"
	Block     = "block"
)

// An Argument is a part of a command's syntax, as COMMAND DOCS describes it.
type Argument struct {
	Name, Kind, Token                 string
	Optional, Multiple, MultipleToken bool
	Parts                             []Argument // Of a Block or a OneOf.
}

// Arguments returns the parts of the command's Syntax.
func (c *Command) Arguments() []Argument {
	if c.Syntax == "" {
		return nil
	}
	return parseSyntax(c.Syntax)
}

// Notation writes arguments as a Command's Syntax does.
func Notation(args []Argument) string { return notation(args, " ") }

func notation(args []Argument, separator string) string {
	texts := make([]string, len(args))
	for i, arg := range args {
		texts[i] = arg.notation()
	}
	return strings.Join(texts, separator)
}

func (a Argument) notation() string {
	value := a.Name
	switch a.Kind {
	case PureToken:
		value = ""
	case Block:
		value = notation(a.Parts, " ")
	case OneOf:
		if value = notation(a.Parts, "|"); !a.Optional || a.Token != "" {
			value = "<" + value + ">"
		}
	}
	text := strings.TrimSpace(a.Token + " " + value)
	if a.MultipleToken {
		text += " [" + text + " ...]"
	} else if a.Multiple {
		text += " [" + value + " ...]"
	}
	if a.Optional {
		return "[" + text + "]"
	}
	return text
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

// parseSyntax reads the notation of a Command's Syntax.
func parseSyntax(text string) []Argument {
	words := splitOutside(text, ' ')
	last := words[len(words)-1]
	if body, ok := repeated(last); ok && text == body+" "+last {
		return []Argument{repeat(body)}
	}
	if choices := splitOutside(text, '|'); len(choices) > 1 {
		choice := Argument{Name: "choice", Kind: OneOf}
		for _, text := range choices {
			choice.Parts = append(choice.Parts, parseGroup(text))
		}
		return []Argument{choice}
	}
	var args []Argument
	for i, word := range words {
		body, ok := repeated(word)
		if !ok {
			args = append(args, parseWord(word))
		} else if n := len(splitOutside(body, ' ')); n <= len(args) && strings.Join(words[i-n:i], " ") == body {
			args = append(args[:len(args)-n], repeat(body))
		} else {
			args = append(args, repeat(body))
			args[len(args)-1].Optional = true
		}
	}
	for i := 0; i+1 < len(args); i++ { // A keyword belongs to the value that follows it.
		if this, next := args[i], &args[i+1]; this.Kind == PureToken && !this.Optional && !next.Optional && next.Token == "" {
			next.Token = this.Token
			args = slices.Delete(args, i, i+1)
		}
	}
	return args
}

func parseGroup(text string) Argument {
	args := parseSyntax(text)
	if len(args) == 1 {
		return args[0]
	}
	return Argument{Name: args[0].Name + "-block", Kind: Block, Parts: args}
}

func repeat(text string) Argument {
	arg := parseGroup(text)
	arg.Multiple, arg.MultipleToken = true, arg.Token != ""
	return arg
}

func parseWord(word string) Argument {
	switch {
	case word[0] == '[' || word[0] == '<':
		arg := parseGroup(word[1 : len(word)-1])
		arg.Optional = arg.Optional || word[0] == '['
		return arg
	case word == strings.ToUpper(word):
		return Argument{Name: strings.ToLower(word), Kind: PureToken, Token: word}
	case word == "key" || word == "pattern":
		return Argument{Name: word, Kind: word}
	}
	return Argument{Name: word, Kind: "string"}
}
