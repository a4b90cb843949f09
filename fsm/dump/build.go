package dump

import (
	"fmt"
	"math"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
)

func corrupt(what string) error { return fmt.Errorf("%w: %s", rdb.ErrCorrupt, what) }

var errMisplaced = corrupt("a part does not belong to the value's type")

var types = [256]value.Type{
	rdb.String: value.TypeString, rdb.List: value.TypeList, rdb.Set: value.TypeSet, rdb.PackedSet: value.TypeSet,
	rdb.SortedSet: value.TypeZSet, rdb.Hash: value.TypeHash, rdb.TimedHash: value.TypeHash,
	rdb.Stream: value.TypeStream, rdb.Bloom: value.TypeBloom,
}

// Begin returns the empty value that the parts of a form are added to.
func Begin(form rdb.Form, cfg *value.Config) (value.Value, error) {
	v := value.New(types[form])
	switch {
	case v == nil:
		return nil, fmt.Errorf("%w: a value of an unknown type", rdb.ErrUnsupported)
	case form == rdb.PackedSet:
		v.(*value.Set).Repack(cfg)
	case form == rdb.TimedHash:
		v.(*value.Hash).AllowDeadlines()
	}
	return v, nil
}

// Add adds a copy of a part to v, unless it is at odds with those before it. All that is known
// of those is in v, which can be stored between parts, once it has one.
func Add(v value.Value, p *rdb.Part, cfg *value.Config) error {
	switch v := v.(type) {
	case *value.String:
		if p.Kind == rdb.Segment && v.Len()+len(p.Value) <= value.MaxStringBytes {
			v.WriteAt(p.Value, v.Len())
			return nil
		}
	case *value.List:
		if p.Kind == rdb.Element {
			v.Expect(1, len(p.Value), cfg)
			v.Push(value.Tail, p.Value, cfg)
			return nil
		}
	case *value.Set:
		if p.Kind == rdb.Element {
			return require(v.Add(p.Value, cfg), "a set has a member twice")
		}
	case *value.ZSet:
		if p.Kind == rdb.Scored {
			return addScored(v, p, cfg)
		}
	case *value.Hash:
		if p.Kind == rdb.Field && p.Time >= 0 {
			field := value.Field{Name: p.Name, Value: p.Value, Deadline: min(p.Time, value.MaxFieldDeadline)}
			return require(v.Put(field, cfg), "a hash has a field twice")
		}
	case *value.Stream:
		return addToStream(v, p, cfg)
	case *value.Bloom:
		if p.Kind == rdb.Chunk {
			r := codec.NewReader(p.Value)
			v.Decode(r, v.Layers() == 0, cfg)
			return require(r.Err() == nil, "a Bloom filter is malformed")
		}
	}
	return errMisplaced
}

func require(ok bool, otherwise string) error {
	if ok {
		return nil
	}
	return corrupt(otherwise)
}

func addScored(z *value.ZSet, p *rdb.Part, cfg *value.Config) error {
	if math.IsNaN(p.Score) {
		return corrupt("a score is NaN")
	}
	if _, found := z.Score(p.Value); found {
		return corrupt("a sorted set has a member twice")
	}
	z.Add(value.ZEntry{Member: p.Value, Score: p.Score}, cfg)
	return nil
}

// Storable reports whether v has enough parts to be kept under a key.
func Storable(v value.Value) bool {
	bloom, isBloom := v.(*value.Bloom)
	return !v.Empty() && (!isBloom || bloom.Layers() > 0)
}

// Finish checks that v is whole, and returns the item that holds it.
func Finish(v value.Value) (keyspace.Item, error) {
	switch v := v.(type) {
	case *value.String:
		it := keyspace.RawItem(v, 0)
		it.Raw = false
		return it, nil
	case *value.Stream:
		for _, g := range v.Groups() {
			if g.Consumer(nobody) != nil {
				return keyspace.Item{}, corrupt("a pending entry has no consumer")
			}
		}
	}
	return keyspace.Item{Object: v}, require(Storable(v), "a collection is empty")
}
