package fsm_test

import (
	"container/list"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/slots"
)

type cache struct {
	*fsmtest.Store
	picker keyspace.Picker
	rng    *rand.Rand
}

func newCache(t *testing.T, policy keyspace.Policy) *cache {
	c := &cache{Store: fsmtest.New(t), rng: rand.New(rand.NewPCG(1, 2))}
	c.State.Keys().Track(keyspace.Eviction{Policy: policy, Samples: 5, LogFactor: 10, DecayMinutes: 1}, c.Now)
	return c
}

func (c *cache) pick(n int) (victims []keyspace.Victim) {
	c.State.BeginPicking(&c.picker, c.Now, c.rng)
	defer c.picker.End()
	for range n {
		if victim, _, ok := c.picker.Next(); ok {
			victims = append(victims, victim)
		}
	}
	return victims
}

func (c *cache) evict(victims ...keyspace.Victim) fsm.Outcome {
	return c.Apply(func(e *fsm.Entry) { e.AddEviction(&fsm.Eviction{Victims: victims}) })
}

func (c *cache) step(kind fsm.StepKind, move fsm.Move, data []byte) fsm.Outcome {
	return c.Apply(func(e *fsm.Entry) { e.AddStep(&fsm.Step{Kind: kind, Move: move, Data: data}) })
}

// exactLRU is the ideal that sampling approaches.
type exactLRU struct {
	order  list.List
	places map[string]*list.Element
}

func (l *exactLRU) use(key string, capacity int) (hit bool) {
	if at := l.places[key]; at != nil {
		l.order.MoveToFront(at)
		return true
	}
	if l.places[key] = l.order.PushFront(key); l.order.Len() > capacity {
		delete(l.places, l.order.Remove(l.order.Back()).(string))
	}
	return false
}

func TestHitRatesUnderAZipfLoad(t *testing.T) {
	const capacity, rounds = 1000, 30_000
	lead := func(rule keyspace.Rule) (pointsOverExactLRU float64) {
		c, exact := newCache(t, keyspace.Policy{Rule: rule}), exactLRU{places: map[string]*list.Element{}}
		zipf := rand.NewZipf(rand.New(rand.NewPCG(3, 4)), 1.001, 1, 5*capacity-1)
		for range rounds {
			c.Now += 10
			key := strconv.FormatUint(zipf.Uint64(), 10)
			if exact.use(key, capacity) {
				pointsOverExactLRU -= 100.0 / rounds
			}
			if c.Do("GET", key) != "$-1\r\n" {
				pointsOverExactLRU += 100.0 / rounds
			} else if c.Do("SET", key, "v"); c.State.Keys().Len() > capacity {
				c.evict(c.pick(1)...)
			}
		}
		return pointsOverExactLRU
	}
	lru, lfu, random := lead(keyspace.LeastRecent), lead(keyspace.LeastFrequent), lead(keyspace.Random)
	t.Logf("points over exact LRU: LRU %.2f, LFU %.2f, random %.2f", lru, lfu, random)
	assert.Greater(t, lru, -0.5)
	assert.Greater(t, lfu, 1.0)
	assert.Less(t, random, -2.0)
}

func TestVolatilePoliciesFindEveryKeyWithATTLAndNoOther(t *testing.T) {
	for _, tag := range []string{"", "{one}"} {
		c := newCache(t, keyspace.Policy{Rule: keyspace.SoonestToExpire, Volatile: true})
		for i := range 5000 {
			c.Do("SET", tag+strconv.Itoa(i), "v")
		}
		assert.Empty(t, c.pick(1))
		c.Do("SET", string(dump.StagingKey([]byte(tag), "value")), "v", "EX", "1")
		c.Do("HSET", tag+"fields", "f", "v")
		c.Do("HEXPIRE", tag+"fields", "5", "FIELDS", "1", "f")
		c.Do("EXPIRE", tag+"7", "10")
		c.DB = 3
		c.Do("SET", tag+"8", "v", "EX", "10")
		assert.ElementsMatch(t, []keyspace.Victim{{Key: tag + "7"}, {DB: 3, Key: tag + "8"}}, c.pick(10))
	}
}

func TestAVolatilePolicySparesAVictimThatHasLostItsTTL(t *testing.T) {
	c := newCache(t, keyspace.Policy{Rule: keyspace.Random, Volatile: true})
	c.Do("SET", "kept", "v", "EX", "10")
	c.Do("SET", "evicted", "v", "EX", "10")
	victims := c.pick(2)
	require.Len(t, victims, 2)
	c.Do("PERSIST", "kept")
	c.Apply(func(e *fsm.Entry) { e.AddEviction(&fsm.Eviction{Victims: victims, Volatile: true}) })
	assert.Equal(t, ":1\r\n", c.Do("EXISTS", "kept"))
	assert.Equal(t, ":0\r\n", c.Do("EXISTS", "evicted"))
}

func TestIdleTimeFollowsUses(t *testing.T) {
	c := newCache(t, keyspace.Policy{Rule: keyspace.LeastRecent})
	c.Do("SET", "k", "v")
	c.Now += 90_000
	for _, command := range []string{"EXISTS", "TYPE", "TTL"} {
		c.Do(command, "k")
	}
	quiet, err := c.Request(fsmtest.Args("APPEND", "k", "longer"))
	require.NoError(t, err)
	quiet.NoTouch = true
	c.Run(quiet)
	c.State.Clone()
	for i := range 500 { // The key's page is copied, and splits.
		c.Do("SET", "{k}"+strconv.Itoa(i), "v")
	}
	assert.Equal(t, ":90\r\n", c.Do("OBJECT", "IDLETIME", "k"))
	c.Do("EVAL", "return redis.call('GET', KEYS[1])", "1", "k")
	assert.Equal(t, ":0\r\n", c.Do("OBJECT", "IDLETIME", "k"))
	assert.Contains(t, c.Do("EVAL", "return redis.call('OBJECT', 'IDLETIME', KEYS[1])", "1", "k"), "not allowed from script")
	assert.Contains(t, c.Do("OBJECT", "FREQ", "k"), "policy is not selected")
	assert.Equal(t, "$-1\r\n", c.Do("OBJECT", "FREQ", "absent"))
}

func TestFrequencyGrowsAndDecays(t *testing.T) {
	c := newCache(t, keyspace.Policy{Rule: keyspace.LeastFrequent})
	c.Do("SET", "k", "v")
	assert.Equal(t, ":5\r\n", c.Do("OBJECT", "FREQ", "k"))
	c.Do("GET", "k")
	assert.Equal(t, ":6\r\n", c.Do("OBJECT", "FREQ", "k"))
	c.Now += 2 * 60_000
	assert.Equal(t, ":4\r\n", c.Do("OBJECT", "FREQ", "k"))
	for range 1000 {
		c.Do("TOUCH", "k")
	}
	count, err := strconv.Atoi(c.Do("OBJECT", "FREQ", "k")[1:3])
	require.NoError(t, err)
	assert.InDelta(t, 19, count, 5)
	assert.Contains(t, c.Do("OBJECT", "IDLETIME", "k"), "policy is selected")
}

func TestEvictionsReachTheTargetOfAMoveAndSpareFrozenSlots(t *testing.T) {
	source, target := newCache(t, keyspace.Policy{Rule: keyspace.Random}), newCache(t, keyspace.Policy{})
	target.State = fsm.New(1, 42, nil)
	source.Do("MSET", "{a}1", "v", "{a}2", "v")
	slot := slots.Of([]byte("a"))
	exported := source.step(fsm.Export, fsm.Move{ID: 1, Slots: slots.Ranges{{slot, slot}}}, nil).Exported
	move := source.State.Move()
	target.step(fsm.Stage, move, nil)
	require.NoError(t, exported.Export(move.Slots, func(batch []byte) error {
		move.Seq++
		target.step(fsm.Copy, move, batch)
		return nil
	}))

	outcome := source.evict(keyspace.Victim{Key: "{a}1"})
	require.Len(t, outcome.Captured, 1)
	assert.Equal(t, "evicted", outcome.Changes[0].Event)
	move.Seq++
	target.step(fsm.Replay, move, outcome.Captured[0])
	source.step(fsm.Freeze, move, nil)
	assert.Empty(t, source.pick(1))
	assert.Empty(t, source.evict(keyspace.Victim{Key: "{a}2"}).Changes)
	target.step(fsm.Accept, move, nil)
	assert.Equal(t, "*2\r\n$-1\r\n$1\r\nv\r\n", target.Do("MGET", "{a}1", "{a}2"))
}
