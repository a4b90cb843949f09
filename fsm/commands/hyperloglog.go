package commands

import (
	"errors"

	"github.com/flotilla-kv/flotilla/fsm/hll"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"pfadd":   withSketchErrors(pfadd),
		"pfcount": withSketchErrors(pfcount),
		"pfmerge": withSketchErrors(pfmerge),
	})
	shortcuts[spec.Named("pfadd").ID] = pfaddNothing
}

// withSketchErrors turns the errors of package hll into replies.
func withSketchErrors(handler Handler) Handler {
	return func(c *Ctx, args [][]byte) error {
		switch err := handler(c, args); {
		case errors.Is(err, hll.ErrNotSketch):
			return resp.Error("WRONGTYPE Key is not a valid HyperLogLog string value.")
		case errors.Is(err, hll.ErrCorrupt):
			return resp.Error("INVALIDOBJ Corrupted HLL object detected")
		default:
			return err
		}
	}
}

// readSketch returns key's sketch, not to be changed, and its deadline. It is nil if key is absent.
func readSketch(c *Ctx, key []byte) (sketch hll.Sketch, expireAt int64, err error) {
	it, found, err := peekString(c, key)
	if !found {
		return nil, 0, err
	}
	if s, ok := it.Object.(*value.String); ok && s.Len() > hll.MaxBytes {
		// Too long for a sketch. Its start is enough to tell which error that is.
		if err := c.Charge(hll.MaxBytes, 1); err != nil {
			return nil, 0, err
		}
		start := make([]byte, hll.MaxBytes+1)
		s.ReadAt(start, 0)
		sketch, err = hll.Parse(start)
	} else {
		sketch, err = hll.Parse(bytesOf(it))
	}
	return sketch, it.ExpireAt, err
}

// editSketch lets change work on key's sketch, or on a new one, and reports whether the key
// changed. A sparse sketch may turn out to be corrupt half way, so change gets a copy of it.
func editSketch(c *Ctx, key []byte, change func(hll.Sketch, hll.Limits) (hll.Sketch, bool, error)) (bool, error) {
	old, expireAt, err := readSketch(c, key)
	if err != nil {
		return false, err
	}
	var sketch hll.Sketch
	var inPlace *value.String
	switch {
	case old == nil:
		sketch = hll.New()
	case old.Dense():
		if inPlace, err = edit[*value.String](c, key); err != nil {
			return false, err
		}
		sketch = inPlace.Writable(0, hll.DenseBytes)
	default:
		if err := c.Charge(len(old), 1); err != nil {
			return false, err
		}
		sketch = append(sketch, old...)
	}
	sketch, changed, err := change(sketch, hll.Limits{SparseBytes: c.Config.HLLSparseMaxBytes, Budget: c})
	if err != nil || !changed && old != nil {
		return false, err
	}
	if inPlace != nil {
		c.Keys.Changed(key, "pfadd")
	} else {
		c.Keys.Put(key, keyspace.RawItem(value.NewString(sketch), expireAt), "pfadd")
	}
	return true, nil
}

// A dense sketch is changed in place, so it has to fit one block of a string.
const _ = uint(value.StringBlockBytes - hll.DenseBytes)

// uniteSketches adds the sketches of those keys that exist to union.
func uniteSketches(c *Ctx, union *hll.Union, keys [][]byte) error {
	const stepsPerByte = 4
	total := hll.DenseBytes // For going through the union afterwards.
	for _, key := range keys {
		it, _ := c.Keys.Get(key)
		total += min(stringLen(&it), hll.MaxBytes)
	}
	if err := c.Charge(total, stepsPerByte); err != nil {
		return err
	}
	for _, key := range keys {
		sketch, _, err := readSketch(c, key)
		if err != nil {
			return err
		}
		if sketch == nil {
			c.Keys.Missed(key)
			continue
		}
		if err := union.Include(sketch); err != nil {
			return err
		}
	}
	return nil
}

// pfaddNothing answers the PFADDs that raise no register, which on a large sketch are nearly all.
func pfaddNothing(c *Ctx, args [][]byte) bool {
	sketch, _, err := readSketch(c, args[1])
	covered := err == nil && sketch != nil && sketch.Covers(args[2:])
	if covered {
		c.Out.Int(0)
	}
	return covered
}

func pfadd(c *Ctx, args [][]byte) error {
	changed, err := editSketch(c, args[1], func(s hll.Sketch, limits hll.Limits) (hll.Sketch, bool, error) {
		return s.Add(args[2:], limits)
	})
	c.Out.Flag(changed)
	return err
}

func pfcount(c *Ctx, args [][]byte) error {
	if len(args) > 2 {
		var union hll.Union
		if err := uniteSketches(c, &union, args[1:]); err != nil {
			return err
		}
		c.Out.Int64(union.Count())
		return nil
	}
	var count int64
	sketch, _, err := readSketch(c, args[1])
	if err == nil && sketch == nil {
		c.Keys.Missed(args[1])
	} else if err == nil {
		err = c.Charge(len(sketch), 1)
	}
	if err == nil && sketch != nil {
		count, err = sketch.RememberedCount(uint64(c.Config.Seed))
	}
	c.Out.Int64(count)
	return err
}

func pfmerge(c *Ctx, args [][]byte) error {
	var union hll.Union
	if err := uniteSketches(c, &union, args[1:]); err != nil {
		return err
	}
	_, err := editSketch(c, args[1], func(s hll.Sketch, limits hll.Limits) (hll.Sketch, bool, error) {
		merged, err := s.Merge(&union, limits)
		return merged, true, err
	})
	c.Out.OK()
	return err
}
