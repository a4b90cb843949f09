package prompt

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

const generalHelp = `Type a command, such as SET greeting hello. Quote an argument as "a b\n\x00" or 'a b'.
Tab completes, the arrows recall, Ctrl-C interrupts, and Ctrl-D or QUIT leaves.
HELP COMMAND describes a command, and HELP @GROUP those of a group:
`

// help prints what the table says of a command or a group.
func (p *printer) help(topic [][]byte) error {
	var text bytes.Buffer
	var groups []string
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	named := spec.Lookup(topic)
	for _, c := range spec.All() {
		if !slices.Contains(groups, c.Group) {
			groups = append(groups, c.Group)
		}
		if c == named {
			fmt.Fprintf(table, "%s\n  %s\n", strings.TrimSpace(c.Title()+" "+c.Syntax), c.Summary)
		} else if (named != nil && c.Parent == named) || (len(topic) > 0 && c.Parent == nil && spec.Is(topic[0], "@"+c.Group)) {
			fmt.Fprintf(table, "%s\t%s\n", c.Title(), c.Summary)
		}
	}
	if _ = table.Flush(); len(topic) == 0 { // A buffer does not fail.
		text.WriteString(generalHelp + "  @" + strings.Join(groups, " @") + "\n")
	} else if text.Len() == 0 {
		return fmt.Errorf("there is no command or group %s", bytes.Join(topic, []byte(" ")))
	}
	_, err := p.out.Write(text.Bytes())
	return err
}

// expected returns the arguments that may follow the words of a command line.
func expected(typed [][]byte) []spec.Argument {
	if len(typed) > 0 && spec.Is(typed[0], "help") {
		if typed = typed[1:]; len(typed) > 0 && !isContainer(spec.Lookup(typed)) {
			return nil
		}
	}
	command := spec.Lookup(typed)
	switch {
	case len(typed) == 0 || isContainer(command):
		return []spec.Argument{choiceOfCommands(command)}
	case command == nil:
		return nil
	}
	args := command.Arguments()
	for _, word := range typed[1+strings.Count(command.Name, "|"):] {
		rest, isKeyword := take(args, string(word), true)
		if !isKeyword {
			rest, _ = take(args, string(word), false)
		}
		args = rest
	}
	return args
}

func isContainer(c *spec.Command) bool { return c != nil && c.Subcommands != nil }

// choiceOfCommands offers a container's subcommands, or all commands if it is nil.
func choiceOfCommands(container *spec.Command) spec.Argument {
	choice := spec.Argument{Kind: spec.OneOf}
	for _, c := range spec.All() {
		if title := c.Title(); c.Parent == container {
			choice.Parts = append(choice.Parts, spec.Argument{Kind: spec.PureToken, Token: title[strings.IndexByte(title, ' ')+1:]})
		}
	}
	return choice
}

// take returns what is left of args once a word, as a keyword or as a value, has been given.
func take(args []spec.Argument, word string, asKeyword bool) ([]spec.Argument, bool) {
	for i, arg := range args {
		rest, taken := takeFrom(arg, word, asKeyword)
		switch {
		case taken && asKeyword && arg.Optional: // Keywords come in any order.
			passed := slices.DeleteFunc(slices.Clone(args[:i]), func(a spec.Argument) bool { return keywordsOf([]spec.Argument{a}) == nil })
			return slices.Concat(rest, passed, args[i+1:]), true
		case taken:
			return slices.Concat(rest, args[i+1:]), true
		case !arg.Optional:
			return nil, false
		}
	}
	return nil, false
}

func takeFrom(arg spec.Argument, word string, asKeyword bool) (rest []spec.Argument, taken bool) {
	repeats := arg.Multiple
	switch {
	case arg.Token != "":
		taken, repeats = asKeyword && strings.EqualFold(word, arg.Token), arg.MultipleToken
		if arg.Kind != spec.PureToken {
			rest = []spec.Argument{{Name: arg.Name, Kind: arg.Kind, Parts: arg.Parts, Multiple: arg.Multiple && !repeats}}
		}
	case arg.Kind == spec.Block:
		rest, taken = take(arg.Parts, word, asKeyword)
	case arg.Kind == spec.OneOf:
		for _, choice := range arg.Parts {
			if rest, taken = takeFrom(choice, word, asKeyword); taken {
				break
			}
		}
	default:
		taken = !asKeyword
	}
	if repeats {
		arg.Optional = true
		rest = append(rest, arg)
	}
	return rest, taken
}

// keywordsOf returns the keywords that can come first in args.
func keywordsOf(args []spec.Argument) (keywords []string) {
	for _, arg := range args {
		switch {
		case arg.Token != "":
			keywords = append(keywords, arg.Token)
		case arg.Kind == spec.OneOf:
			for i := range arg.Parts {
				keywords = append(keywords, keywordsOf(arg.Parts[i:i+1])...)
			}
		default:
			keywords = append(keywords, keywordsOf(arg.Parts)...)
		}
		if !arg.Optional {
			break
		}
	}
	return keywords
}

// Completions returns the commands or keywords that may follow some words and start with partial.
// They are in lower case if what has been typed is.
func Completions(typed []string, partial string) (found []string) {
	sample := cmp.Or(append([]string{partial}, typed...)...)
	for _, keyword := range keywordsOf(expected(resp.Args(typed...))) {
		if !strings.HasPrefix(keyword, strings.ToUpper(partial)) {
			continue
		} else if sample != strings.ToUpper(sample) {
			keyword = strings.ToLower(keyword)
		}
		found = append(found, keyword)
	}
	slices.Sort(found)
	return slices.Compact(found)
}
