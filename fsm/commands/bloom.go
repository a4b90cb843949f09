package commands

import (
	"errors"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"bf.reserve": bfReserve,
		"bf.add":     bfAdd,
		"bf.madd":    bfMAdd,
		"bf.insert":  bfInsert,
		"bf.exists":  bfExists,
		"bf.mexists": bfMExists,
		"bf.card":    bfCard,
		"bf.info":    bfInfo,
	})
}

// The texts are those of RedisBloom, where some have no code.
const (
	errBloomNotFound    resp.Error = "ERR not found"
	errBloomExists      resp.Error = "ERR item exists"
	errBloomFull        resp.Error = "ERR non scaling filter is full"
	errBloomCannotScale resp.Error = "Nonscaling filters cannot expand"
	errBloomTooLarge    resp.Error = "ERR the filter would be larger than the limit"
)

// bloomStepsPerProbe is the cost of looking at one bit.
const bloomStepsPerProbe = 8

var bloomDefaults = value.BloomOptions{ErrorRate: 0.01, Capacity: 100, Expansion: 2}

func parseBloomErrorRate(arg []byte) (float64, error) {
	rate, ok := resp.ParseFloat(arg)
	switch {
	case !ok:
		return 0, resp.Error("ERR bad error rate")
	case rate <= 0 || rate >= 1:
		return 0, resp.Error("ERR error rate must be in the range (0.000000, 1.000000)")
	}
	return rate, nil
}

func parseBloomCapacity(arg []byte) (int, error) {
	n, ok := resp.ParseInt(arg)
	switch {
	case !ok:
		return 0, resp.Error("ERR bad capacity")
	case n < 1 || n > value.MaxBloomCapacity:
		return 0, resp.Error("ERR capacity must be in the range [1, 1073741824]")
	}
	return int(n), nil
}

func parseBloomExpansion(arg []byte) (int, error) {
	n, ok := resp.ParseInt(arg)
	switch {
	case !ok:
		return 0, resp.Error("ERR bad expansion")
	case n < 0 || n > value.MaxBloomExpansion:
		return 0, resp.Error("ERR expansion must be in the range [0, 32768]")
	}
	return int(n), nil
}

// parseBloomReserve reads "error-rate capacity [EXPANSION expansion] [NONSCALING]".
func parseBloomReserve(args [][]byte) (options value.BloomOptions, err error) {
	if len(args) > 5 {
		return options, errArity("bf.reserve")
	}
	if options.ErrorRate, err = parseBloomErrorRate(args[0]); err != nil {
		return options, err
	}
	if options.Capacity, err = parseBloomCapacity(args[1]); err != nil {
		return options, err
	}
	nonScaling, hasExpansion := false, false
	for args = args[2:]; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case is(args[0], "nonscaling"):
			nonScaling = true
		case !is(args[0], "expansion"):
			err = errSyntax
		case len(args) == 1:
			err = resp.Error("ERR no expansion")
		default:
			hasExpansion, args = true, args[1:]
			options.Expansion, err = parseBloomExpansion(args[0])
		}
	}
	if err == nil && nonScaling && options.Expansion > 0 {
		err = errBloomCannotScale
	}
	if !nonScaling && !hasExpansion {
		options.Expansion = bloomDefaults.Expansion
	}
	return options, err
}

// A bloomInsertion is what BF.INSERT is asked to do.
type bloomInsertion struct {
	options  value.BloomOptions // For a filter that does not exist yet.
	noCreate bool
	items    [][]byte
}

func parseBloomInsert(args [][]byte) (bloomInsertion, error) {
	in, nonScaling := bloomInsertion{options: bloomDefaults}, false
	for ; len(args) > 1 && !is(args[0], "items"); args = args[1:] {
		var err error
		var complaint resp.Error
		switch option := args[0]; {
		case is(option, "nocreate"):
			in.noCreate = true
		case is(option, "nonscaling"):
			nonScaling = true
		case is(option, "error"):
			args, complaint = args[1:], "Bad error rate"
			in.options.ErrorRate, err = parseBloomErrorRate(args[0])
		case is(option, "capacity"):
			args, complaint = args[1:], "Bad capacity"
			in.options.Capacity, err = parseBloomCapacity(args[0])
		case is(option, "expansion"):
			args, complaint = args[1:], "Bad expansion"
			in.options.Expansion, err = parseBloomExpansion(args[0])
		default:
			return in, resp.Error("Unknown argument received")
		}
		if err != nil {
			return in, complaint
		}
	}
	if len(args) < 2 {
		return in, errArity("bf.insert")
	}
	if in.items = args[1:]; nonScaling {
		in.options.Expansion = 0
	}
	return in, nil
}

func newBloom(c *Ctx, options value.BloomOptions) (*value.Bloom, error) {
	b, err := value.NewBloom(options)
	if err != nil {
		return nil, errBloomTooLarge
	}
	return b, c.Charge(b.Size(), 1)
}

// editBloom returns key's filter, or a new one, once the budget has paid for adding the items.
// A new filter therefore always takes the first of them.
func editBloom(c *Ctx, key []byte, in bloomInsertion) (*value.Bloom, error) {
	b, err := edit[*value.Bloom](c, key)
	absent := b == nil && err == nil
	if absent && in.noCreate {
		return nil, errBloomNotFound
	}
	if absent {
		b, err = newBloom(c, in.options)
	}
	if err == nil {
		err = c.Charge(len(in.items), b.Probes()*bloomStepsPerProbe)
	}
	if absent && err == nil {
		c.Keys.Create(key, b)
	}
	return b, err
}

// addToBloom adds an item, and reports whether it is new. So many more are still to come, whose
// cost goes up if the filter grows.
func addToBloom(c *Ctx, b *value.Bloom, item []byte, more int) (bool, error) {
	hash := value.HashForBloom(item)
	if b.Has(hash) {
		return false, nil
	}
	if b.Items() == b.Capacity() {
		const probesPerLayer = 3
		growth, err := b.Growth()
		switch {
		case errors.Is(err, value.ErrBloomFull):
			return false, errBloomFull
		case err != nil:
			return false, errBloomTooLarge
		}
		if err := c.Charge(growth+more*probesPerLayer*bloomStepsPerProbe, 1); err != nil {
			return false, err
		}
		if err := b.Grow(); err != nil {
			return false, err
		}
	}
	b.Insert(hash)
	return true, nil
}

// insertInBloom adds items up to the first that fails, whose error ends the reply's array.
func insertInBloom(c *Ctx, key []byte, in bloomInsertion, event string) error {
	b, err := editBloom(c, key, in)
	if err != nil {
		return err
	}
	mark, before, replies := c.Out.Mark(), b.Items(), 0
	for _, item := range in.items {
		replies++
		added, err := addToBloom(c, b, item, len(in.items)-replies)
		if err != nil {
			c.Out.Error(err)
			break
		}
		c.Out.Bool(added)
	}
	c.Out.Insert(mark, (*resp.Writer).Array, replies)
	if b.Items() > before {
		c.Keys.Changed(key, event)
	}
	return nil
}

func bfReserve(c *Ctx, args [][]byte) error {
	options, err := parseBloomReserve(args[2:])
	if err != nil {
		return err
	}
	b, err := peek[*value.Bloom](c, args[1])
	if err != nil {
		return err
	}
	if b != nil {
		return errBloomExists
	}
	if b, err = newBloom(c, options); err != nil {
		return err
	}
	c.Keys.Put(args[1], keyspace.Item{Object: b}, "bf.reserve")
	c.Out.OK()
	return nil
}

func bfAdd(c *Ctx, args [][]byte) error {
	b, err := editBloom(c, args[1], bloomInsertion{options: bloomDefaults, items: args[2:]})
	if err != nil {
		return err
	}
	added, err := addToBloom(c, b, args[2], 0)
	if added {
		c.Keys.Changed(args[1], "bf.add")
	}
	c.Out.Bool(added)
	return err
}

func bfMAdd(c *Ctx, args [][]byte) error {
	return insertInBloom(c, args[1], bloomInsertion{options: bloomDefaults, items: args[2:]}, "bf.madd")
}

func bfInsert(c *Ctx, args [][]byte) error {
	in, err := parseBloomInsert(args[2:])
	if err != nil {
		return err
	}
	return insertInBloom(c, args[1], in, "bf.insert")
}

// bfExists writes a reply for each of its items.
func bfExists(c *Ctx, args [][]byte) error {
	b, err := read[*value.Bloom](c, args[1])
	if b != nil {
		err = c.Charge(len(args[2:]), b.Probes()*bloomStepsPerProbe)
	}
	if err != nil {
		return err
	}
	for _, item := range args[2:] {
		c.Out.Bool(b != nil && b.Has(value.HashForBloom(item)))
	}
	return nil
}

func bfMExists(c *Ctx, args [][]byte) error {
	c.Out.Array(len(args[2:]))
	return bfExists(c, args)
}

func bfCard(c *Ctx, args [][]byte) error {
	b, err := read[*value.Bloom](c, args[1])
	if b == nil {
		c.Out.Int(0)
	} else {
		c.Out.Int(b.Items())
	}
	return err
}

// A bloomFact is one line of BF.INFO.
type bloomFact struct {
	option, label string
	of            func(*value.Bloom) int
	nullIfZero    bool
}

var bloomFacts = []bloomFact{
	{option: "capacity", label: "Capacity", of: (*value.Bloom).Capacity},
	{option: "size", label: "Size", of: (*value.Bloom).Size},
	{option: "filters", label: "Number of filters", of: (*value.Bloom).Layers},
	{option: "items", label: "Number of items inserted", of: (*value.Bloom).Items},
	{option: "expansion", label: "Expansion rate", of: (*value.Bloom).Expansion, nullIfZero: true},
}

func bfInfo(c *Ctx, args [][]byte) error {
	if len(args) > 3 {
		return errArity("bf.info")
	}
	b, err := read[*value.Bloom](c, args[1])
	if err != nil {
		return err
	}
	if b == nil {
		return errBloomNotFound
	}
	facts := bloomFacts
	if len(args) == 3 {
		i := slices.IndexFunc(facts, func(fact bloomFact) bool { return is(args[2], fact.option) })
		if i < 0 {
			return resp.Error("Invalid information value")
		}
		facts = facts[i : i+1]
	}
	// In RESP2 a single fact comes without its label.
	labelled := len(facts) > 1 || c.Out.Proto == resp.RESP3
	if labelled {
		c.Out.Map(len(facts))
	} else {
		c.Out.Array(1)
	}
	for _, fact := range facts {
		if labelled {
			c.Out.Status(fact.label)
		}
		if n := fact.of(b); n == 0 && fact.nullIfZero {
			c.Out.Null()
		} else {
			c.Out.Int(n)
		}
	}
	return nil
}
