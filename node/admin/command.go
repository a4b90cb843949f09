package admin

import (
	"bytes"
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/glob"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

const (
	// maxCommandNames bounds the reply to COMMAND INFO or DOCS, where a name may repeat.
	maxCommandNames = 4096
	// maxCommandPatternBytes bounds the work of COMMAND LIST FILTERBY PATTERN.
	maxCommandPatternBytes = 4096

	errTooManyCommandNames = resp.Error("ERR too many command names, the limit is 4096")
	errLongCommandPattern  = resp.Error("ERR pattern is too long, the limit is 4096 bytes")
)

// commandHandlers answers COMMAND and its subcommands. Each takes the whole command line.
var commandHandlers = map[string]func(m Mode, out *resp.Writer, args [][]byte) error{
	"command":                 Mode.commandInfo,
	"command|count":           Mode.commandCount,
	"command|docs":            Mode.commandDocs,
	"command|getkeys":         Mode.commandGetKeys,
	"command|getkeysandflags": Mode.commandGetKeysAndFlags,
	"command|help":            Mode.commandHelp,
	"command|info":            Mode.commandInfo,
	"command|list":            Mode.commandList,
}

func (m Mode) topLevelCommands() []*spec.Command {
	return slices.DeleteFunc(spec.Listed(m == SentinelMode), func(c *spec.Command) bool { return c.Parent != nil })
}

// requestedCommands returns the commands named after the subcommand, with nil for an unknown
// one. No names means all commands.
func (m Mode) requestedCommands(args [][]byte) ([]*spec.Command, error) {
	if len(args) <= 2 {
		return m.topLevelCommands(), nil
	}
	if len(args[2:]) > maxCommandNames {
		return nil, errTooManyCommandNames
	}
	var commands []*spec.Command
	for _, name := range args[2:] {
		c := spec.Named(string(name))
		if c != nil && !c.Exists(m == SentinelMode) {
			c = nil
		}
		commands = append(commands, c)
	}
	return commands, nil
}

func (m Mode) commandCount(out *resp.Writer, _ [][]byte) error {
	out.Int(len(m.topLevelCommands()))
	return nil
}

func (m Mode) commandInfo(out *resp.Writer, args [][]byte) error {
	commands, err := m.requestedCommands(args)
	if err != nil {
		return err
	}
	writeCommandInfos(out, commands)
	return nil
}

func writeCommandInfos(out *resp.Writer, commands []*spec.Command) {
	out.Array(len(commands))
	for _, c := range commands {
		if c == nil {
			out.Null()
		} else {
			writeCommandInfo(out, c)
		}
	}
}

func writeCommandInfo(out *resp.Writer, c *spec.Command) {
	out.Array(10)
	out.BulkString(c.Name)
	out.Int(c.Arity)
	writeFlagNames(out, "", c.Flags.Names())
	first, last, step := c.KeyRange()
	out.Int(first)
	out.Int(last)
	out.Int(step)
	writeFlagNames(out, "@", c.Categories.Names())
	out.Set(len(c.Tips))
	for _, tip := range c.Tips {
		out.BulkString(tip)
	}
	out.Set(len(c.Keys))
	for _, k := range c.Keys {
		out.Map(3)
		out.BulkString("flags")
		writeFlagNames(out, "", k.Flags.Names())
		writeBeginSearch(out, k)
		writeFindKeys(out, k)
	}
	if c.Subcommands == nil {
		out.Set(0) // Redis gives a set when there are none, and otherwise an array.
	} else {
		writeCommandInfos(out, c.Subcommands)
	}
}

func writeFlagNames(out *resp.Writer, prefix string, names []string) {
	out.Set(len(names))
	for _, name := range names {
		out.Status(prefix + name)
	}
}

func writeBeginSearch(out *resp.Writer, k spec.KeySpec) {
	out.BulkString("begin_search")
	switch {
	case k.Keyword != "":
		startKeySearch(out, "keyword", 2)
		out.BulkString("keyword")
		out.BulkString(k.Keyword)
		writeKeySearchField(out, "startfrom", k.Index)
	case k.Index > 0:
		startKeySearch(out, "index", 1)
		writeKeySearchField(out, "index", k.Index)
	default:
		startKeySearch(out, "unknown", 0)
	}
}

func writeFindKeys(out *resp.Writer, k spec.KeySpec) {
	out.BulkString("find_keys")
	switch {
	case k.Counted:
		startKeySearch(out, "keynum", 3)
		writeKeySearchField(out, "keynumidx", 0)
		writeKeySearchField(out, "firstkey", 1)
		writeKeySearchField(out, "keystep", k.Step)
	case k.Index > 0:
		startKeySearch(out, "range", 3)
		writeKeySearchField(out, "lastkey", k.Last)
		writeKeySearchField(out, "keystep", k.Step)
		writeKeySearchField(out, "limit", k.Limit)
	default:
		startKeySearch(out, "unknown", 0)
	}
}

// startKeySearch starts one half of a key spec, whose fields must follow.
func startKeySearch(out *resp.Writer, kind string, fields int) {
	out.Map(2)
	out.BulkString("type")
	out.BulkString(kind)
	out.BulkString("spec")
	out.Map(fields)
}

func writeKeySearchField(out *resp.Writer, name string, value int) {
	out.BulkString(name)
	out.Int(value)
}

func (m Mode) commandDocs(out *resp.Writer, args [][]byte) error {
	commands, err := m.requestedCommands(args)
	if err != nil {
		return err
	}
	writeCommandDocs(out, slices.DeleteFunc(commands, func(c *spec.Command) bool { return c == nil }))
	return nil
}

func writeCommandDocs(out *resp.Writer, commands []*spec.Command) {
	out.Map(len(commands))
	for _, c := range commands {
		out.BulkString(c.Name)
		out.Map(2 + min(len(c.Syntax), 1) + min(len(c.Subcommands), 1))
		out.BulkString("summary")
		out.BulkString(c.Summary)
		out.BulkString("group")
		out.BulkString(c.Group)
		if c.Syntax != "" {
			out.BulkString("arguments")
			writeArguments(out, c.Arguments())
		}
		if c.Subcommands != nil {
			out.BulkString("subcommands")
			writeCommandDocs(out, c.Subcommands)
		}
	}
}

func (m Mode) commandList(out *resp.Writer, args [][]byte) error {
	wanted, err := commandFilter(args[2:])
	if err != nil {
		return err
	}
	commands := slices.DeleteFunc(spec.Listed(m == SentinelMode), func(c *spec.Command) bool { return !wanted(c) })
	out.Array(len(commands))
	for _, c := range commands {
		out.BulkString(c.Name)
	}
	return nil
}

func commandFilter(options [][]byte) (func(*spec.Command) bool, error) {
	if len(options) == 0 {
		return func(*spec.Command) bool { return true }, nil
	}
	if len(options) != 3 || !spec.Is(options[0], "filterby") {
		return nil, resp.ErrSyntax
	}
	value := bytes.ToLower(options[2])
	switch strings.ToLower(string(options[1])) {
	case "module":
		return func(*spec.Command) bool { return false }, nil
	case "aclcat":
		category := string(value)
		return func(c *spec.Command) bool { return slices.Contains(c.Categories.Names(), category) }, nil
	case "pattern":
		if len(value) > maxCommandPatternBytes {
			return nil, errLongCommandPattern
		}
		return func(c *spec.Command) bool { return glob.Match(value, []byte(c.Name)) }, nil
	}
	return nil, resp.ErrSyntax
}

func (Mode) commandGetKeys(out *resp.Writer, args [][]byte) error {
	uses, err := commandKeyUses(args[2:])
	if err != nil {
		return err
	}
	out.Array(len(uses))
	for _, use := range uses {
		out.Bulk(use.Key)
	}
	return nil
}

func (Mode) commandGetKeysAndFlags(out *resp.Writer, args [][]byte) error {
	uses, err := commandKeyUses(args[2:])
	if err != nil {
		return err
	}
	out.Array(len(uses))
	for _, use := range uses {
		out.Array(2)
		out.Bulk(use.Key)
		writeFlagNames(out, "", use.Flags.Names())
	}
	return nil
}

// commandKeyUses finds the keys of a command line. Clients match the text of its errors.
func commandKeyUses(line [][]byte) ([]spec.KeyUse, error) {
	c := spec.Lookup(line)
	switch {
	case c == nil:
		return nil, resp.Error("ERR Invalid command specified")
	case len(c.Keys) == 0 || c.Keys[0].Flags&spec.NotKey != 0:
		return nil, resp.Error("ERR The command has no key arguments")
	case !c.Accepts(len(line)):
		return nil, resp.Error("ERR Invalid number of arguments specified for command")
	}
	uses := c.KeyUses(line)
	if len(uses) == 0 && !c.Has(spec.NoMandatoryKeys) {
		return nil, resp.Error("ERR Invalid arguments specified for command")
	}
	return uses, nil
}

func (Mode) commandHelp(out *resp.Writer, _ [][]byte) error {
	out.Help("COMMAND", spec.Named("command").HelpLines()...)
	return nil
}
