package workload

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	keyCommandsPercent = 12
	damagedPercent     = 8
	recasedPercent     = 10

	// Something happens once in so many commands, on average.
	protocolEvery = 100
	databaseEvery = 150
	flushEvery    = 4000
)

// Databases is how many databases a server has.
const Databases = 16

// Options choose a stream. Equal options give equal streams.
type Options struct {
	Seed     uint64
	Families []*Family

	// NowMs is the log time, for a stream that no oracle will see. Such a stream has deadlines
	// that soon pass, includes Racy commands, and leaves out each rule's Probe and Then.
	NowMs func() int64
}

// A Stream is an endless series of commands.
type Stream struct {
	gen     Gen
	chosen  []*Family
	keys    *Family // Nil if the key commands are not mixed in.
	session Session
}

// NewStream returns a stream of the families' commands, and of those that they need.
func NewStream(o Options) *Stream {
	s := &Stream{
		gen:     Gen{Rand: rand.New(rand.NewPCG(o.Seed, 0)), nowMs: o.NowMs},
		session: Session{Proto: resp.RESP2},
	}
	for _, f := range o.Families {
		s.include(f)
		if f.Oracle == Redis74 || o.NowMs != nil {
			s.keys = familyNamed(keysFamily)
		}
	}
	return s
}

func (s *Stream) include(f *Family) {
	if f == nil || slices.Contains(s.chosen, f) {
		return
	}
	s.chosen = append(s.chosen, f)
	if f.Type != "" {
		s.gen.owners = append(s.gen.owners, f)
	}
	for _, name := range f.With {
		s.include(familyNamed(name))
	}
}

// Next returns the next command, between any that its rule asks for.
func (s *Stream) Next() []Step {
	g := &s.gen
	if g.Rand.IntN(protocolEvery) == 0 {
		s.session.Proto = resp.Proto(g.N(2, 3))
	}
	if g.Rand.IntN(databaseEvery) == 0 {
		s.session.DB = []int{0, 0, 0, 1, Databases - 1}[g.Rand.IntN(5)]
	}
	if g.Rand.IntN(flushEvery) == 0 {
		return []Step{{s.session, Command{"FLUSHALL"}}}
	}
	for {
		step := Step{s.session, s.build()}
		switch rule := RuleFor(step.Command); {
		case rule.Skip || step.Command.spansSlots():
		case !g.HasOracle():
			return []Step{step}
		case !rule.Racy:
			return step.withCompanions()
		}
	}
}

func (s *Stream) build() Command {
	g := &s.gen
	g.family = s.chosen[g.Rand.IntN(len(s.chosen))]
	if s.keys != nil && g.Chance(keyCommandsPercent) {
		g.family = s.keys
	}
	c := splitWords(g.pickOp().Build(g))
	if g.Chance(damagedPercent) {
		c = g.damage(c)
	}
	if g.Chance(recasedPercent) {
		g.recase(c)
	}
	return c
}

func (g *Gen) pickOp() Op {
	ops, total := g.family.Ops, 0
	for _, op := range ops {
		total += op.Weight
	}
	for n := g.Rand.IntN(total); n >= ops[0].Weight; ops = ops[1:] {
		n -= ops[0].Weight
	}
	return ops[0]
}

// damage changes the arguments of c, and never its name.
func (g *Gen) damage(c Command) Command {
	junk := g.OneOf("junk", g.EdgeInt(), g.EdgeFloat(), g.Int(-2, 3), g.AnyKey(), c[g.Rand.IntN(len(c))])
	if len(c) == 1 {
		return append(c, junk)
	}
	i, j := g.N(1, len(c)-1), g.N(1, len(c)-1)
	switch g.Rand.IntN(6) {
	case 0:
		return slices.Delete(c, i, i+1)
	case 1:
		return c[:i]
	case 2:
		return slices.Insert(c, i, junk)
	case 3:
		return append(c, junk)
	case 4:
		c[i], c[j] = c[j], c[i]
	default:
		c[i] = junk
	}
	return c
}

// recase lowers some or all of the letters of each word that is in capitals.
func (g *Gen) recase(c Command) {
	percent := []int{50, 100}[g.Rand.IntN(2)]
	for i, word := range c {
		if strings.Trim(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ._-") != "" {
			continue
		}
		c[i] = strings.Map(func(r rune) rune {
			if 'A' <= r && r <= 'Z' && g.Chance(percent) {
				return r - 'A' + 'a'
			}
			return r
		}, word)
	}
}

// Dump returns read-only commands that show all of a key, given what TYPE says of it.
func (s *Stream) Dump(key, keyType string) []Command {
	commands := []Command{{"TYPE", key}, {"PEXPIRETIME", key}}
	for _, f := range slices.Concat(s.chosen, families) {
		// A family with another oracle describes keys only in its own streams.
		if f.Type != keyType || f.Dump == nil || (f.Oracle == Redis88 && s.keys != nil) {
			continue
		}
		for _, line := range f.Dump {
			c := Command(strings.Fields(line))
			c[slices.Index(c, "$key")] = key
			commands = append(commands, c)
		}
		break
	}
	return commands
}

// DumpSteps is Dump with the commands that their rules ask for.
func (s *Stream) DumpSteps(session Session, key, keyType string) []Step {
	var steps []Step
	for _, c := range s.Dump(key, keyType) {
		steps = append(steps, Step{session, c}.withCompanions()...)
	}
	return steps
}
