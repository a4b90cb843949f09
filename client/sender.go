package client

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// pipelinesPerLane may be in flight. Further attempts wait, and form the next.
	pipelinesPerLane = 2
	maxPipeline      = 256
	// An attempt that has waited for maxLaneWait goes by itself.
	maxLaneWait = 100 * time.Millisecond
	// After a failure all attempts go by themselves for suspicionTime, so that those for a shard
	// without a leader hold up no others.
	suspicionTime = 2 * time.Second
)

// A clusterClient is a *redis.ClusterClient, or wraps one.
type clusterClient interface {
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ReloadState(ctx context.Context)
}

// nodes hides whether go-redis talks to one node or to many.
type nodes struct {
	rdb     redis.UniversalClient
	cluster clusterClient // Nil on the standalone port.
}

// nodeOf returns the client of the node that is thought to serve key.
func (n nodes) nodeOf(ctx context.Context, key string) (redis.UniversalClient, error) {
	if n.cluster == nil {
		return n.rdb, nil
	}
	return n.cluster.MasterForKey(ctx, key)
}

// reload has the slot map read again, in the background.
func (n nodes) reload() {
	if n.cluster != nil {
		n.cluster.ReloadState(context.Background())
	}
}

// An attempt is one sending of a request.
type attempt struct {
	*redis.Cmd
	claimed atomic.Bool // By whoever is to send it, or by a caller that has given up.
	done    chan struct{}
}

// NoRetry stops go-redis from resending, which would hide the fate of all attempts but the last.
func (*attempt) NoRetry() bool { return true }

func (a *attempt) claim() bool { return a.claimed.CompareAndSwap(false, true) }

// An unsentError is the end of a context that came before an attempt was sent.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// Reads have lanes of their own, as they would wait for the writes before them to be committed.
type laneKey struct {
	node   redis.UniversalClient
	writes bool
}

// A lane gathers the attempts for a node into pipelines.
type lane struct {
	waiting  []*attempt
	inFlight int
}

// A sender makes attempts. It does so on other goroutines, because go-redis does not stop waiting
// for a reply when a context is cancelled.
type sender struct {
	nodes
	answered  atomic.Bool // So go-redis has a slot map, and nodeOf will not wait for one.
	suspected atomic.Pointer[time.Time]

	mu    sync.Mutex
	lanes map[laneKey]*lane
}

// suspect notes that some node is not answering as it should.
func (s *sender) suspect() {
	s.suspected.Store(new(time.Now()))
	s.reload()
}

func (s *sender) calm() bool {
	at := s.suspected.Load()
	return s.answered.Load() && (at == nil || time.Since(*at) > suspicionTime)
}

// send makes one attempt, and returns when that is over or the context ends.
func (s *sender) send(ctx context.Context, r request) (*redis.Cmd, error) {
	if err := ctx.Err(); err != nil {
		return nil, unsentError{err}
	}
	a := &attempt{Cmd: redis.NewCmd(ctx, r.args...), done: make(chan struct{})}
	var impatience <-chan time.Time
	if s.start(ctx, r, a) {
		timer := time.NewTimer(maxLaneWait)
		defer timer.Stop()
		impatience = timer.C
	}
	for {
		select {
		case <-a.done:
			return a.Cmd, a.Err()
		case <-impatience:
			if a.claim() {
				s.suspect()
				go s.sendAlone(ctx, a)
			}
		case <-ctx.Done():
			if a.claim() {
				return nil, unsentError{ctx.Err()}
			}
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				s.reload() // A node that is frozen gives no error.
			}
			return nil, ctx.Err()
		}
	}
}

// start has an attempt sent, and reports whether it must wait in a lane.
func (s *sender) start(ctx context.Context, r request, a *attempt) (waits bool) {
	key, inLane := laneKey{writes: r.writes}, s.calm()
	if inLane {
		var err error
		key.node, err = s.nodeOf(ctx, r.key)
		inLane = err == nil
	}
	if !inLane {
		a.claim()
		go s.sendAlone(ctx, a)
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.lanes[key]
	if l == nil {
		l = &lane{}
		s.lanes[key] = l
	}
	if l.inFlight == pipelinesPerLane {
		l.waiting = append(l.waiting, a)
		return true
	}
	l.inFlight++
	a.claim()
	go func() {
		s.sendAlone(ctx, a)
		for batch := s.next(key, l); len(batch) > 0; batch = s.next(key, l) {
			s.sendTogether(batch)
		}
	}()
	return false
}

// next takes a pipeline from a lane. If there is none, its caller is no longer in flight.
func (s *sender) next(key laneKey, l *lane) (batch []*attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; len(l.waiting) > 0 && len(batch) < maxPipeline; l.waiting = l.waiting[1:] {
		if a := l.waiting[0]; a.claim() {
			batch = append(batch, a)
		}
	}
	if len(batch) == 0 {
		if l.inFlight--; l.inFlight == 0 {
			delete(s.lanes, key)
		}
	}
	return batch
}

func (s *sender) sendAlone(ctx context.Context, a *attempt) {
	if err := s.rdb.Process(ctx, a); err == nil || errors.Is(err, redis.Nil) {
		s.answered.Store(true)
	}
	close(a.done)
}

func (s *sender) sendTogether(batch []*attempt) {
	ctx, pipe := context.Background(), s.rdb.Pipeline()
	for _, a := range batch {
		_ = pipe.Process(ctx, a) // It only queues.
	}
	_, _ = pipe.Exec(ctx) // Each attempt has its own error.
	for _, a := range batch {
		close(a.done)
	}
}
