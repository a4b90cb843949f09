// Package client is Flotilla's Go library. Data commands need only go-redis. This adds, on a
// [Client], the patterns that most programs build from them: a [Lock], a [Limiter], [Sessions], a
// [Cache] and a [Queue]. An [Admin] makes the calls that Redis does not have.
//
// # Lost replies
//
// A pattern's call is applied at most once, whatever go-redis's retry settings. It is sent again
// through failovers and lost replies, until its context ends or [ResendWindow] has passed. If it
// then has no answer, its error is [ErrNotApplied] or [ErrUnknown].
package client

import (
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Client runs the patterns on a go-redis client. Share one in a process: it is safe for
// concurrent use, and sends concurrent calls together. It needs no closing.
type Client struct {
	sender  sender
	tickets tickets
	bells   bells
}

// New returns a Client that uses rdb, which is a cluster client for the cluster port, or a plain
// or failover client for the standalone port. The caller closes rdb when it has done with both.
func New(rdb redis.UniversalClient) *Client {
	nodes := nodes{rdb: rdb}
	nodes.cluster, _ = rdb.(clusterClient)
	return &Client{
		sender: sender{nodes: nodes, lanes: map[laneKey]*lane{}},
		bells:  bells{nodes: nodes, byChannel: map[string]*bell{}, lines: map[redis.UniversalClient]*line{}},
	}
}

// Escaping keeps a name from ending its hash tag, or running into the next name.
var (
	escapeName = strings.NewReplacer("%", "%25", "}", "%7D", ":", "%3A")
	escapeKey  = strings.NewReplacer("%", "%25", "}", "%7D")
)

// A keyspace is the start of the keys of one kind of object, such as "{cache:products:".
type keyspace string

func newKeyspace(kind, name string) keyspace {
	return keyspace("{" + kind + ":" + escapeName.Replace(name) + ":")
}

// key returns an object's main key. That is a whole hash tag, and its other keys start with it.
func (k keyspace) key(key string) string { return string(k) + escapeKey.Replace(key) + "}" }

// positiveOr returns an option's value, or its default.
func positiveOr[N int | float64 | time.Duration](value, otherwise N) N {
	if value > 0 {
		return value
	}
	return otherwise
}

// millis rounds up, so that nothing expires or falls due early.
func millis(d time.Duration) int64 {
	if d%time.Millisecond > 0 {
		return d.Milliseconds() + 1
	}
	return d.Milliseconds()
}
