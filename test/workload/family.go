// Package workload generates seeded streams of commands, and says how their replies are to be
// compared with those of Redis. Package compat runs them.
//
// # Writing a family
//
// A family is one file that registers itself:
//
//	var _ = register(Family{
//		Name: "set", Type: "set",
//		Ops: []Op{
//			{10, func(g *Gen) string { return Words("SADD", g.Key(), g.Repeat(g.Size(128, 512), g.Member)) }},
//			{3, func(g *Gen) string { return Words("SMEMBERS", g.Key()) }},
//			{1, func(g *Gen) string { return Words("SPOP", g.Key(), g.Maybe(g.Int(0, 5))) }},
//		},
//		Rules: Rules{
//			"smembers": func(c Command) Rule { return InOrderIfCompact(c.Arg(1), Unordered) },
//			"spop": func(c Command) Rule {
//				return Rule{Probe: Command{"SMEMBERS", c.Arg(1)}, Compare: Sample(1, true), Then: Command{"DEL", c.Arg(1)}}
//			},
//		},
//		Dump: []string{"SMEMBERS $key", "OBJECT ENCODING $key"},
//		Scripts: []string{`
//			SADD {t}a 1 2 "two words" "\x00"
//			SMOVE {t}a {t}b 1`,
//		},
//	})
//
// Every helper of [Gen] returns a string that stands for zero, one or several arguments, and
// [Words] joins such strings. Write keywords in capitals: the stream varies their case. It also
// changes database and protocol, flushes now and then, mixes in the key commands, and damages
// some commands by dropping, adding, swapping or replacing arguments.
//
// Damage can yield any valid command, so a [Rule] is chosen by the final command line, whichever
// family built it. Replies must match byte for byte unless a rule says otherwise. A command needs
// a rule if some arguments make its reply random, unordered or dependent on the clock, or make
// Redis build something huge. A command that can block needs none: it runs inside MULTI.
//
// To check a family's rules with Redis on both sides, then Flotilla, then to record a transcript:
//
//	go test -tags redis ./test/compat -run RedisAgrees -families set
//	go test -tags redis ./test/compat -run Differential -families set -commands 50000 -seed 3
//	go test -tags redis ./test/compat -run Record -families set -record
//	go test ./test/compat -families set
package workload

import (
	"fmt"
	"slices"
	"strings"
)

// An Oracle is the server that a family's replies are compared with.
type Oracle int

// A family with another oracle than Redis74 runs without the key commands mixed in, and joins
// the other families only where no oracle is needed.
const (
	Redis74 Oracle = iota
	Redis88
	NoOracle
)

// A Family describes a group of related commands.
type Family struct {
	Name   string
	Type   string   // What TYPE says of its keys. Empty if it has none, and works on any key.
	Oracle Oracle   // Redis74 unless set.
	With   []string // Families that must run alongside, to fill the keys that it reads.
	Ops    []Op
	Rules  Rules

	// Dump holds read-only command lines that show all of the key $key, of type Type. It may be
	// left to another family of that type.
	Dump []string

	// Scripts are fixed cases, with a command on each line. See [ParseCommand]. Each starts from
	// empty databases, runs in both protocols and may use SELECT. Rules apply, but for Skip and
	// Racy. The keys of one command must share a hash tag.
	Scripts []string
}

// An Op builds one kind of command, chosen in proportion to its weight within the family.
type Op struct {
	Weight int
	Build  func(g *Gen) string
}

// keysFamily is mixed into every stream that Redis 7.4 can check.
const keysFamily = "keys"

// families is sorted by name, and is complete once the package is initialized.
var families []*Family

func register(f Family) *Family { //nolint:unparam // The result lets a declaration call it.
	families = append(families, &f)
	slices.SortFunc(families, func(a, b *Family) int { return strings.Compare(a.Name, b.Name) })
	return &f
}

// Select returns the families in a list of names separated by commas, or all if it is empty.
func Select(names string) ([]*Family, error) {
	if names == "" {
		return slices.Clone(families), nil
	}
	var chosen []*Family
	for name := range strings.SplitSeq(names, ",") {
		f := familyNamed(name)
		if f == nil {
			return nil, fmt.Errorf("workload: no family is named %q", name)
		}
		chosen = append(chosen, f)
	}
	return chosen, nil
}

func familyNamed(name string) *Family {
	for _, f := range families {
		if f.Name == name {
			return f
		}
	}
	return nil
}

// ScriptSteps returns the family's scripts, ready to run.
func (f *Family) ScriptSteps() ([]Step, error) {
	var steps []Step
	for _, script := range f.Scripts {
		for _, session := range []Session{{Proto: 2}, {Proto: 3}} {
			steps = append(steps, Step{session, Command{"FLUSHALL"}})
			for line := range strings.Lines(script) {
				c, err := ParseCommand(line)
				if err != nil {
					return nil, fmt.Errorf("family %s: %w", f.Name, err)
				}
				if len(c) > 0 && !session.Follow(c) {
					steps = append(steps, Step{session, c}.withCompanions()...)
				}
			}
		}
	}
	return steps, nil
}

// Seq returns n words for a script, each made by replacing every # in pattern with 0, 1, 2...
func Seq(pattern string, n int) string {
	words := make([]string, n)
	for i := range words {
		words[i] = strings.ReplaceAll(pattern, "#", fmt.Sprint(i))
	}
	return strings.Join(words, " ")
}
