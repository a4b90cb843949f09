package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

const (
	// A connection pauses for up to maxPause before each of up to maxRounds pipelines, and once
	// more before it closes. So 5,000 make about 250 connections and 400 pipelines a second.
	maxPause  = 20 * time.Second
	maxRounds = 2
	// keysPerKind bounds the data, and is few enough for that to level off in the first minute.
	keysPerKind = 200
)

// A load is what the clients share.
type load struct {
	tags                            sync.Map // By a node's address, the hash tag of a shard that it last led.
	visits, cuts, answered, refused atomic.Int64
}

func (l *load) locate(cluster *harness.Cluster) error {
	status, err := cluster.Status()
	for _, shard := range status.Shards {
		l.tags.Store(shard.Leader, harness.TagIn(shard))
	}
	return err
}

// visitAgainAndAgain keeps one connection to a node open until ctx ends, but never the same for long.
func (l *load) visitAgainAndAgain(ctx context.Context, addr string, client int) error {
	random := rand.New(rand.NewPCG(*seed, uint64(client)))
	pause(ctx, time.Duration(client)*time.Millisecond) // All at once would overflow the listener's queue.
	for ctx.Err() == nil {
		conn, err := wire.Dial(addr)
		if err != nil {
			return err
		}
		tag, _ := l.tags.Load(addr)
		v := visit{load: l, conn: conn, random: random, tag: fmt.Sprint(tag), name: "visit" + strconv.FormatInt(l.visits.Add(1), 10)}
		err = v.run(ctx)
		if _ = conn.Close(); err != nil {
			return fmt.Errorf("%s: %w", addr, err)
		}
	}
	return nil
}

// A visit is the life of one connection.
type visit struct {
	*load
	conn   *wire.Conn
	random *rand.Rand
	tag    string
	name   string // Never used again, so whatever a node keeps under it adds up.
}

func (v *visit) run(ctx context.Context) error {
	for range v.random.IntN(maxRounds + 1) {
		if !v.think(ctx) {
			return nil
		}
		if err := v.do(v.pipeline()...); err != nil {
			return err
		}
	}
	return v.leave(ctx)
}

func (v *visit) think(ctx context.Context) bool {
	return pause(ctx, time.Duration(v.random.Int64N(int64(maxPause))))
}

// do sends lines of words, and fails on any error reply that a healthy cluster would not give.
func (v *visit) do(lines ...string) error {
	if err := v.conn.SendRaw(encode(lines...)); err != nil {
		return err
	}
	for _, line := range lines {
		reply, err := v.conn.Receive()
		switch result := harness.ResultOf(reply); {
		case err != nil:
			return fmt.Errorf("%.60s: %w", line, err)
		case result.Fate != harness.Answered || result.Code() == "EXECABORT":
			v.refused.Add(1)
		case result.Err != nil:
			return fmt.Errorf("%.60s: %w", line, result.Err)
		default:
			v.answered.Add(1)
		}
	}
	return nil
}

func encode(lines ...string) (request []byte) {
	for _, line := range lines {
		request = wire.AppendCommand(request, strings.Fields(line)...)
	}
	return request
}

func (v *visit) key(kind string) string {
	return v.tag + kind + strconv.Itoa(v.random.IntN(keysPerKind))
}

var pipelines = []string{
	"SET $key $value EX $ttl; GET $key",
	"SET $own $value EX 5; EXISTS $own",
	"INCR $key; EXPIRE $key $ttl",
	"HSET $key $member $value; HEXPIRE $key $ttl FIELDS 1 $member; HGETALL $key",
	"LPUSH $key $value; LTRIM $key 0 3; EXPIRE $key $ttl; LRANGE $key 0 -1",
	"SADD $key $member; EXPIRE $key $ttl; SMEMBERS $key",
	"ZADD $key $ttl $member; EXPIRE $key $ttl; ZRANGE $key 0 -1",
	"XADD $key MAXLEN 4 * field $value; EXPIRE $key $ttl; XRANGE $key - +",
	"WATCH $key; MULTI; SET $key $value EX $ttl; GET $key; EXEC",
	"RPUSH $queue $value; LTRIM $queue 0 3; EXPIRE $queue $ttl",
	"BLPOP $own:list 0.05",
	"PUBLISH $channel $value; SPUBLISH $channel $value",
	"GET $own; TTL $own; PING",
}

func (v *visit) pipeline() []string {
	kind := v.random.IntN(len(pipelines))
	return v.fill(pipelines[kind], "kind"+strconv.Itoa(kind)+":")
}

func (v *visit) fill(template, kind string) []string {
	return strings.Split(strings.NewReplacer(
		"$key", v.key(kind), "$queue", v.key("queue"), "$channel", v.key("channel"), "$own", v.tag+v.name, "$name", v.name,
		"$value", strings.Repeat("v", 1+v.random.IntN(1000)), "$member", strconv.Itoa(v.random.IntN(4)), "$ttl", strconv.Itoa(1+v.random.IntN(20)),
	).Replace(template), "; ")
}

// unfinished are what a connection may be in the middle of when it closes. It reads no reply to them.
var unfinished = []string{
	"WATCH $key; MULTI; SET $key $value; INCR $own",
	"BLPOP $own:list $queue 0",
	"XREAD BLOCK 0 STREAMS $own:stream $",
	"SUBSCRIBE $name $channel; PSUBSCRIBE $name*",
	"SSUBSCRIBE $own $channel",
}

// leave ends the visit in one of several ways, most of them rude.
func (v *visit) leave(ctx context.Context) error {
	way := v.random.IntN(len(unfinished) + 3)
	if way < len(unfinished) {
		v.cuts.Add(1)
		defer v.think(ctx)
		return v.conn.SendRaw(encode(v.fill(unfinished[way], "watched")...))
	}
	switch {
	case !v.think(ctx):
		return nil
	case way == len(unfinished):
		v.cuts.Add(1)
		request := encode(append(v.pipeline(), v.pipeline()...)...)
		return v.conn.SendRaw(request[:1+v.random.IntN(len(request))])
	default:
		return v.do("QUIT")
	}
}
