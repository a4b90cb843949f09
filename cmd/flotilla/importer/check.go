package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	// maxBuiltBytes bounds the value that a check builds. What is beyond that is only measured.
	maxBuiltBytes = 32 << 20
	// stringOverhead is about what a short string's key takes beside its name and value.
	stringOverhead = 12
	// fleetingMs is how soon a field must expire for comparisons to pass over it.
	fleetingMs = 60_000
)

// A survey is what a check finds in the inputs.
type survey struct {
	*Import
	libraries libraries
	settings  map[string]string
	users     []string

	wiping bool // The cluster's keys will all go.
	now    int64
	config value.Config
	growth [slots.Count]int64

	// These compare keys with the cluster's. The first is nil if the cluster has none.
	pipeline   *pipeline
	freed      [slots.Count]int64
	collisions int
	collision  location

	sightings [][]sighting // By slot, if the inputs could disagree.
}

// A sighting is the hashes of a key and of its value, in twelve bytes.
type sighting struct {
	key   [2]uint32
	value uint32
}

func hashKey(key *rdb.Record) [2]uint32 {
	h := xxh3.HashSeed(key.Name, uint64(key.DB))
	return [2]uint32{uint32(h), uint32(h >> 32)}
}

func (im *Import) newSurvey() *survey {
	return &survey{Import: im, libraries: libraries{}, now: time.Now().UnixMilli(), config: value.DefaultConfig(1)}
}

// check reads all the inputs, and refuses them if loading them would fail.
func (im *Import) check(ctx context.Context, inputs []input) (*survey, error) {
	s := im.newSurvey()
	empty, err := im.target.empty(ctx)
	if err != nil {
		return nil, err
	}
	if !empty {
		s.pipeline = im.target.pipeline()
		defer s.pipeline.close()
	}
	if len(inputs) > 1 && inputs[0].only == nil && !im.Replace {
		s.sightings = make([][]sighting, slots.Count)
	}
	return s, s.run(ctx, inputs)
}

func (s *survey) run(ctx context.Context, inputs []input) error {
	err := s.scan(ctx, Checking, inputs, func(r *rdb.Reader, record *rdb.Record) error { return s.note(ctx, r, record) })
	if err == nil && s.pipeline != nil {
		err = s.pipeline.flush(ctx)
	}
	switch {
	case err != nil:
		return err
	case s.collisions > 0:
		return fmt.Errorf("%s exists with another value or TTL (keys that do: %d). Pass --replace to overwrite them", s.collision, s.collisions)
	case s.Settings && s.settings == nil:
		return errors.New("--settings: the input has none. Only files from `flotilla backup` do")
	case s.Users && s.users == nil:
		return errors.New("--users: the input has none. Only files from `flotilla backup` do")
	}
	for slot, bytes := range s.freed {
		s.growth[slot] -= bytes
	}
	return cmp.Or(s.checkRepeats(ctx, inputs), s.checkLibraries(ctx), s.target.checkRoom(ctx, &s.growth, s.wiping))
}

func (s *survey) note(ctx context.Context, r *rdb.Reader, record *rdb.Record) error {
	switch kind := record.Kind; {
	case kind == rdb.KeyRecord && !expired(record, s.now):
		return s.noteKey(ctx, r, record)
	case kind == rdb.FunctionRecord:
		source := string(record.Value)
		name := libraryName(source)
		if other := s.libraries[name]; other != "" && other != source && !s.Replace {
			return fmt.Errorf("library %q differs between the inputs. Pass --replace to take the last", name)
		}
		s.libraries[name] = source
	case kind == rdb.ModuleRecord:
		s.notify("Leaving out what the module %q keeps outside of keys", record.Name)
	case kind == rdb.AuxRecord && s.Settings && string(record.Name) == "flotilla-settings":
		return json.Unmarshal(record.Value, &s.settings)
	case kind == rdb.AuxRecord && s.Users && string(record.Name) == "flotilla-user":
		s.users = append(s.users, string(record.Value))
	}
	return nil
}

func (s *survey) noteKey(ctx context.Context, r *rdb.Reader, key *rdb.Record) error {
	var sum *digest
	if !s.Replace && (s.pipeline != nil || s.sightings != nil) {
		sum = newDigest(key.Form, time.Now().UnixMilli()+fleetingMs)
	}
	bytes, err := s.weigh(r, key, sum)
	if err != nil {
		return err
	}
	slot := slots.Of(key.Name)
	s.growth[slot] += bytes
	if s.sightings != nil {
		sum := sum.sum() ^ xxh3.Hash(digits(key.ExpireAt))
		s.sightings[slot] = append(s.sightings[slot], sighting{hashKey(key), uint32(sum)})
	}
	switch {
	case s.pipeline == nil:
		return nil
	case s.Replace:
		return s.pipeline.add(ctx, uint8(key.DB), key.Name, func(reply resp.Value) error {
			s.freed[slot] += reply.Int()
			return errorIn(reply)
		}, resp.Args("MEMORY", "USAGE"), [][]byte{key.Name})
	}
	return s.compare(ctx, key, sum, bytes)
}

// weigh builds a value as the server will, which finds what is wrong with it, and returns its size.
func (s *survey) weigh(r *rdb.Reader, key *rdb.Record, sum *digest) (int64, error) {
	if key.Form == rdb.String && sum == nil {
		extent, err := r.Measure()
		return int64(stringOverhead + len(key.Name) + extent.Bytes), err
	}
	v, err := dump.Begin(key.Form, &s.config)
	if err != nil {
		return 0, err
	}
	var built, all int64
	err = r.Parts(func(p *rdb.Part) error {
		if sum != nil {
			sum.add(p)
		}
		if all += int64(p.Bytes()) + 1; key.Form == rdb.String || (v.Size() > maxBuiltBytes && key.Form != rdb.Bloom) {
			return nil
		}
		built = all
		return dump.Add(v, p, &s.config)
	})
	it := keyspace.Item{Object: v}
	switch {
	case err != nil:
		return 0, err
	case key.Form == rdb.String:
		return stringOverhead + int64(len(key.Name)) + all, nil
	case built < all:
		return int64(float64(it.Size(key.Name)) * float64(all) / float64(built)), nil
	}
	if _, err := dump.Finish(v); err != nil {
		return 0, fmt.Errorf("%w, in key %.200q", err, key.Name)
	}
	return int64(it.Size(key.Name)), nil
}

// compare counts a collision if the cluster has the key with another value or deadline.
func (s *survey) compare(ctx context.Context, key *rdb.Record, ours *digest, bytes int64) error {
	at, expireAt, slot, want, horizon := location{uint8(key.DB), string(key.Name)}, key.ExpireAt, slots.Of(key.Name), ours.sum(), ours.horizon
	differs, name := false, [][]byte{key.Name}
	err := s.pipeline.add(ctx, at.db, key.Name, func(reply resp.Value) error {
		differs = reply.Int() != -2 && max(reply.Int(), 0) != expireAt
		return errorIn(reply)
	}, resp.Args("PEXPIRETIME"), name)
	if err != nil {
		return err
	}
	return s.pipeline.add(ctx, at.db, key.Name, func(reply resp.Value) error {
		if reply.Null || reply.Type == '-' {
			return errorIn(reply)
		}
		payload, err := rdb.ParsePayload(reply.Text)
		if err != nil {
			return err
		}
		theirs := newDigest(payload.Form, horizon)
		err = payload.Parts(nil, func(p *rdb.Part) error { theirs.add(p); return nil })
		if s.freed[slot] += bytes; differs || theirs.sum() != want {
			s.collisions, s.collision = s.collisions+1, at
		}
		return err
	}, resp.Args("DUMP"), name)
}

// checkRepeats refuses a key that has different values in different inputs.
func (s *survey) checkRepeats(ctx context.Context, inputs []input) error {
	for _, seen := range s.sightings {
		slices.SortFunc(seen, func(a, b sighting) int { return slices.Compare(a.key[:], b.key[:]) })
		for i := 1; i < len(seen); i++ {
			if seen[i].key != seen[i-1].key || seen[i].value == seen[i-1].value {
				continue
			}
			return cmp.Or(s.scan(ctx, Checking, inputs, func(_ *rdb.Reader, key *rdb.Record) error {
				if key.Kind != rdb.KeyRecord || hashKey(key) != seen[i].key {
					return nil
				}
				return fmt.Errorf("%s is in another input too, with another value or TTL. Pass --replace to take the last",
					location{uint8(key.DB), string(key.Name)})
			}), errors.New("an input changed while it was being read"))
		}
	}
	s.sightings = nil
	return nil
}

func (s *survey) checkLibraries(ctx context.Context) error {
	if len(s.libraries) == 0 || s.Replace {
		return nil
	}
	existing, err := s.target.libraries(ctx)
	for name, source := range existing {
		if ours := s.libraries[name]; ours != "" && ours != source {
			return fmt.Errorf("library %q exists with other code. Pass --replace to overwrite it", name)
		}
	}
	return err
}

// A digest sums up a value, whatever its encoding. It leaves out what changes with time alone.
type digest struct {
	horizon   int64 // Fields that expire before this do not count.
	ordered   xxh3.Hasher
	unordered uint64
	list      bool
	fields    codec.Writer
}

func newDigest(form rdb.Form, horizon int64) *digest {
	return &digest{horizon: horizon, list: form == rdb.List}
}

func (d *digest) add(p *rdb.Part) {
	w := &d.fields
	w.Buf = append(w.Buf[:0], byte(p.Kind))
	switch p.Kind {
	case rdb.Segment, rdb.Chunk:
		_, _ = d.ordered.Write(p.Value) // It cannot fail.
		return
	case rdb.Field:
		if p.Time != 0 && p.Time < d.horizon {
			return
		}
		w.Int(min(p.Time, value.MaxFieldDeadline))
	case rdb.Scored:
		if p.Score != 0 { // A compact set loses the sign of zero.
			w.Fixed(math.Float64bits(p.Score))
		}
	case rdb.Consumer, rdb.Owned, rdb.Released:
		if len(p.Value) == 0 { // Released entries come back as those of a consumer with no name.
			return
		}
	}
	w.Bytes(p.Name)
	w.Bytes(p.Value)
	w.Uint(p.ID.Ms)
	w.Uint(p.ID.Seq)
	for _, text := range p.Pairs {
		w.Bytes(text)
	}
	if d.list {
		_, _ = d.ordered.Write(w.Buf)
	} else {
		d.unordered += xxh3.Hash(w.Buf)
	}
}

func (d *digest) sum() uint64 { return d.ordered.Sum64() + d.unordered }
