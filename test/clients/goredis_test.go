package clients

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
)

const getScript = "return redis.call('GET', KEYS[1])"

type goRedis struct {
	client redis.UniversalClient
	ctx    context.Context
}

func connectGoRedis(t *testing.T, m mode, addrs []string) library {
	return goRedis{newGoRedis(t, m, addrs), t.Context()}
}

func newGoRedis(t *testing.T, m mode, addrs []string) (c redis.UniversalClient) {
	switch m {
	case cluster:
		c = redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs})
	case plain:
		c = redis.NewClient(&redis.Options{Addr: addrs[0]})
	case sentinel:
		c = redis.NewFailoverClient(&redis.FailoverOptions{MasterName: masterName, SentinelAddrs: addrs})
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func (g goRedis) useTypes() ([]string, error) {
	c, ctx := g.client, g.ctx
	var count *redis.IntCmd
	_, err := c.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.Incr(ctx, "counter")
		count = tx.Incr(ctx, "counter")
		return nil
	})
	err = errors.Join(err,
		c.Set(ctx, "string", "text", 0).Err(),
		c.HSet(ctx, "hash", "field", "value").Err(),
		c.RPush(ctx, "list", "a", "b").Err(),
		c.SAdd(ctx, "set", "member").Err(),
		c.ZAdd(ctx, "zset", redis.Z{Score: 1.5, Member: "member"}).Err(),
		c.XAdd(ctx, &redis.XAddArgs{Stream: "stream", Values: []string{"field", "entry"}}).Err(),
		c.SetBit(ctx, "bitmap", 100, 1).Err(),
		c.PFAdd(ctx, "hll", "a", "b", "c").Err(),
		c.GeoAdd(ctx, "geo", &redis.GeoLocation{Name: "place", Longitude: 10, Latitude: 50}).Err())
	entries, rangeErr := c.XRange(ctx, "stream", "-", "+").Result()
	if err := errors.Join(err, rangeErr); err != nil {
		return nil, err
	}
	return []string{
		c.Get(ctx, "string").Val(),
		c.HGetAll(ctx, "hash").Val()["field"],
		strings.Join(c.LRange(ctx, "list", 0, -1).Val(), ","),
		strings.Join(c.SMembers(ctx, "set").Val(), ","),
		fmt.Sprint(c.ZScore(ctx, "zset", "member").Val()),
		fmt.Sprint(entries[0].Values["field"]),
		fmt.Sprint(c.BitCount(ctx, "bitmap", nil).Val()),
		fmt.Sprint(c.PFCount(ctx, "hll").Val()),
		strings.Join(c.GeoSearch(ctx, "geo", &redis.GeoSearchQuery{Longitude: 10, Latitude: 50, Radius: 1}).Val(), ","),
		fmt.Sprint(count.Val()),
		fmt.Sprint(redis.NewScript(getScript).Run(ctx, c, []string{"string"}).Val()),
	}, nil
}

func (g goRedis) pipeline(keys []string) (values []string, err error) {
	var gets []*redis.StringCmd
	_, err = g.client.Pipelined(g.ctx, func(p redis.Pipeliner) error {
		for _, key := range keys {
			p.Set(g.ctx, key, key, 0)
			gets = append(gets, p.Get(g.ctx, key))
		}
		return nil
	})
	for _, get := range gets {
		values = append(values, get.Val())
	}
	return values, err
}

func (g goRedis) scan() (keys []string, err error) {
	var mu sync.Mutex
	scanNode := func(ctx context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		it := node.Scan(ctx, 0, "", 0).Iterator()
		keys = slices.AppendSeq(keys, it.Vals(ctx))
		return it.Err()
	}
	switch c := g.client.(type) {
	case *redis.ClusterClient:
		err = c.ForEachMaster(g.ctx, scanNode)
	case *redis.Client:
		err = scanNode(g.ctx, c)
	}
	return keys, err
}

func (g goRedis) set(key, value string) error { return g.client.Set(g.ctx, key, value, 0).Err() }

func (g goRedis) get(key string) (string, error) { return g.client.Get(g.ctx, key).Result() }
