package clients

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
)

// cacheTTL outlasts every test, so that only an invalidation can refresh a value.
const cacheTTL = time.Hour

// A cachingClient is rueidis, reading through its cache wherever a command can.
type cachingClient struct {
	client rueidis.Client
	ctx    context.Context
}

func connectRueidis(t *testing.T, _ mode, addrs []string) library { return newCachingClient(t, addrs) }

func newCachingClient(t *testing.T, addrs []string) cachingClient {
	c := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: addrs}))(t)
	t.Cleanup(c.Close)
	return cachingClient{c, t.Context()}
}

// A transcript gathers replies as text, and their errors.
type transcript struct {
	replies []string
	err     error
}

func (s *transcript) add(reply any, err error) {
	if items, ok := reply.([]string); ok {
		reply = strings.Join(items, ",")
	}
	s.replies, s.err = append(s.replies, fmt.Sprint(reply)), errors.Join(s.err, err)
}

func (r cachingClient) useTypes() ([]string, error) {
	c, ctx, b := r.client, r.ctx, r.client.B
	for _, result := range c.DoMulti(ctx,
		b().Set().Key("string").Value("text").Build(),
		b().Hset().Key("hash").FieldValue().FieldValue("field", "value").Build(),
		b().Rpush().Key("list").Element("a", "b").Build(),
		b().Sadd().Key("set").Member("member").Build(),
		b().Zadd().Key("zset").ScoreMember().ScoreMember(1.5, "member").Build(),
		b().Xadd().Key("stream").Id("*").FieldValue().FieldValue("field", "entry").Build(),
		b().Setbit().Key("bitmap").Offset(100).Value(1).Build(),
		b().Pfadd().Key("hll").Element("a", "b", "c").Build(),
		b().Geoadd().Key("geo").LongitudeLatitudeMember().LongitudeLatitudeMember(10, 50, "place").Build(),
	) {
		if err := result.Error(); err != nil {
			return nil, err
		}
	}
	hash, hashErr := r.cached(b().Hgetall().Key("hash").Cache()).AsStrMap()
	entries, streamErr := c.Do(ctx, b().Xrange().Key("stream").Start("-").End("+").Build()).AsXRange()
	counts, execErr := c.DoMulti(ctx,
		b().Multi().Build(), b().Incr().Key("counter").Build(), b().Incr().Key("counter").Build(), b().Exec().Build())[3].AsIntSlice()
	if err := errors.Join(hashErr, streamErr, execErr); err != nil {
		return nil, err
	}
	var s transcript
	s.add(r.get("string"))
	s.add(hash["field"], nil)
	s.add(r.cached(b().Lrange().Key("list").Start(0).Stop(-1).Cache()).AsStrSlice())
	s.add(r.cached(b().Smembers().Key("set").Cache()).AsStrSlice())
	s.add(r.cached(b().Zscore().Key("zset").Member("member").Cache()).AsFloat64())
	s.add(entries[0].FieldValues["field"], nil)
	s.add(r.cached(b().Bitcount().Key("bitmap").Cache()).AsInt64())
	s.add(c.Do(ctx, b().Pfcount().Key("hll").Build()).AsInt64())
	s.add(r.cached(b().Geosearch().Key("geo").Fromlonlat(10, 50).Byradius(1).Km().Cache()).AsStrSlice())
	s.add(counts[1], nil)
	s.add(rueidis.NewLuaScript(getScript).Exec(ctx, c, []string{"string"}, nil).ToString())
	return s.replies, s.err
}

func (r cachingClient) pipeline(keys []string) ([]string, error) {
	var commands rueidis.Commands
	for _, key := range keys {
		commands = append(commands, r.client.B().Set().Key(key).Value(key).Build(), r.client.B().Get().Key(key).Build())
	}
	var s transcript
	for i, result := range r.client.DoMulti(r.ctx, commands...) {
		if i%2 == 1 {
			s.add(result.ToString())
		}
	}
	return s.replies, s.err
}

func (r cachingClient) scan() (keys []string, err error) {
	for _, node := range r.client.Nodes() {
		scanner := rueidis.NewScanner(func(cursor uint64) (rueidis.ScanEntry, error) {
			return node.Do(r.ctx, node.B().Scan().Cursor(cursor).Build()).AsScanEntry()
		})
		for key := range scanner.Iter() {
			keys = append(keys, key)
		}
		err = errors.Join(err, scanner.Err())
	}
	return keys, err
}

func (r cachingClient) set(key, value string) error {
	return r.client.Do(r.ctx, r.client.B().Set().Key(key).Value(value).Build()).Error()
}

func (r cachingClient) get(key string) (string, error) { return r.cachedGet(key).ToString() }

func (r cachingClient) cachedGet(key string) rueidis.RedisResult {
	return r.cached(r.client.B().Get().Key(key).Cache())
}

func (r cachingClient) cached(command rueidis.Cacheable) rueidis.RedisResult {
	return r.client.DoCache(r.ctx, command, cacheTTL)
}

func TestRueidisCacheNeverStaysStale(t *testing.T) {
	t.Parallel()
	const key = "cached"
	f := start(t, 3)
	reader, writer := newCachingClient(t, f.Addrs()), newCachingClient(t, f.Addrs())
	for _, step := range []struct {
		name  string
		fault func()
	}{
		{"first", func() {}},
		{"overwritten", func() {}},
		{"after a failover", func() { f.failOver(key) }},
		{"after a restart", f.heal},
		{"after a slot move", func() { f.moveSlotOf(key) }},
	} {
		step.fault()
		f.await(func() error { return writer.set(key, step.name) })
		f.await(func() error {
			result := reader.cachedGet(key)
			value, err := result.ToString()
			return errors.Join(err,
				unless(value == step.name, "read %q rather than %q", value, step.name),
				unless(result.IsCacheHit(), "%q did not come from the cache", value))
		})
	}
}
