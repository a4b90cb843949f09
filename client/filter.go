package client

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
)

// filterBatch keys are added by one script.
const filterBatch = 1000

// A filter is a Bloom filter, and a key that says whether it is filling or full. Only a full one is
// believed, so one that has been deleted or evicted hides nothing.
type filter struct {
	client   *Client
	keys     []string
	capacity int
}

const luaReserveFilter = `
if redis.call('EXISTS', KEYS[1]) == 0 then
	redis.call('BF.RESERVE', KEYS[1], '0.01', ARGV[1])
	redis.call('DEL', KEYS[2])
end`

var (
	// While it fills, the state is a random name. A fill that finds another in the end has lost keys.
	beginFilterScript = onceScript(luaReserveFilter + `
return redis.call('SET', KEYS[2], ARGV[2], 'NX', 'GET') or ARGV[2]`)
	addToFilterScript = idempotentScript(luaReserveFilter + `
if #ARGV > 1 then redis.call('BF.MADD', KEYS[1], unpack(ARGV, 2)) end
return 1`)
	endFilterScript = onceScript(`
local state = redis.call('GET', KEYS[2])
if state ~= ARGV[1] and state ~= 'full' then return 0 end
redis.call('SET', KEYS[2], 'full')
return 1`)
	lacksScript = readScript(`#!lua flags=no-writes
if redis.call('GET', KEYS[2]) ~= 'full' or redis.call('EXISTS', KEYS[1]) == 0 then return 0 end
return 1 - redis.call('BF.EXISTS', KEYS[1], ARGV[1])`)
)

func newFilter(c *Client, name string, capacity int) *filter {
	key := keyspace("{filter:").key(name)
	return &filter{client: c, keys: []string{key, key + ":state"}, capacity: capacity}
}

func (f *filter) add(ctx context.Context, keys []string) error {
	args := []any{f.capacity}
	for _, key := range keys {
		args = append(args, key)
	}
	_, err := f.client.run(ctx, addToFilterScript, f.keys, args...)
	return err
}

// lacks reports whether key was certainly never added.
func (f *filter) lacks(ctx context.Context, key string) (bool, error) {
	return f.client.confirm(ctx, lacksScript, f.keys, key)
}

// FillFilter adds all the keys that have a value to the cache's Bloom filter. From then on, Get
// answers ErrNotFound for 99 in 100 other keys without a load or a write. Invalidate adds a new key,
// so every process that calls it must have set FilterCapacity.
//
// After an error from keys or the server the filter is not used, unless it was already. Filling it
// again does no harm.
func (c *Cache[V]) FillFilter(ctx context.Context, keys iter.Seq2[string, error]) error {
	f := c.filter
	if f == nil {
		return notApplied(errors.New("the cache has no FilterCapacity"))
	}
	state, err := f.client.run(ctx, beginFilterScript, f.keys, f.capacity, rand.Text())
	if err != nil {
		return err
	}
	name, _ := state.Val().(string)
	if err := f.fill(ctx, name, keys); err != nil {
		return partlyApplied(err)
	}
	return nil
}

func (f *filter) fill(ctx context.Context, state string, keys iter.Seq2[string, error]) error {
	var batch []string
	for key, err := range keys {
		if batch = append(batch, key); err == nil && len(batch) == filterBatch {
			batch, err = batch[:0], f.add(ctx, batch)
		}
		if err != nil {
			return err
		}
	}
	if err := f.add(ctx, batch); err != nil {
		return err
	}
	full, err := f.client.confirm(ctx, endFilterScript, f.keys, state)
	if err == nil && !full {
		return errors.New("the filter was deleted while it was being filled")
	}
	return err
}
