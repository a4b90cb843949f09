package client

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	maxPipeline = 256
	// A lane's goroutine ends when it has been idle for laneLinger.
	laneLinger = 100 * time.Millisecond
	// A pipeline that takes maxPipelineTime counts as a failure, and is no longer waited for.
	maxPipelineTime = 250 * time.Millisecond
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
	ctx     context.Context
	claimed atomic.Bool // By whoever is to send it, or by a caller that has given up.
	done    chan struct{}
}

// NoRetry stops go-redis from resending, which would hide the fate of all attempts but the last.
func (*attempt) NoRetry() bool { return true }

func (a *attempt) claim() bool { return a.claimed.CompareAndSwap(false, true) }

// An unsentError is the end of a context that came before an attempt was sent.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// A staleError may not be the last word on an attempt. A cluster client sends a pipeline again after
// MOVED, or when it got no connection, and keeps that error if it then loses the reply.
type staleError struct{ error }

func (e staleError) Unwrap() error { return e.error }

func mayBeStale(err error) bool {
	_, isReply := errors.AsType[redis.Error](err)
	return err != nil && !isReply || redis.HasErrorPrefix(err, "MOVED") || redis.IsLoadingError(err) || redis.IsMaxClientsError(err)
}

// Reads have lanes of their own, as they would wait for the writes before them to be committed.
type laneKey struct {
	node   redis.UniversalClient
	writes bool
}

// A lane has one pipeline in flight to a node. The attempts that come meanwhile form the next.
type lane struct {
	key     laneKey
	waiting []*attempt // Guarded by the sender's mutex.
	wake    chan struct{}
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
	a := &attempt{Cmd: redis.NewCmd(ctx, r.args...), ctx: ctx, done: make(chan struct{})}
	if !s.enqueue(r, a) {
		a.claim()
		go s.transmit(a)
	}
	select {
	case <-a.done:
		return a.Cmd, a.Err()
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

// enqueue puts an attempt in its lane, unless it is to go by itself.
func (s *sender) enqueue(r request, a *attempt) bool {
	if !s.calm() {
		return false
	}
	node, err := s.nodeOf(a.ctx, r.key)
	if err != nil {
		return false
	}
	key := laneKey{node, r.writes}
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.lanes[key]
	if l == nil {
		l = &lane{key: key, wake: make(chan struct{}, 1)}
		s.lanes[key] = l
		go s.drive(l)
	}
	l.waiting = append(l.waiting, a)
	nudge(l.wake)
	return true
}

// drive sends a lane's attempts until it is idle.
func (s *sender) drive(l *lane) {
	idle, stuck := time.NewTimer(laneLinger), time.AfterFunc(maxPipelineTime, func() {
		s.suspect()
		s.dissolve(l)
	})
	defer stuck.Stop()
	for {
		select {
		case <-l.wake:
		case <-idle.C:
			s.dissolve(l)
			return
		}
		batch := s.take(l)
		stuck.Reset(maxPipelineTime)
		s.transmit(batch...)
		stuck.Stop()
		idle.Reset(laneLinger)
		if len(batch) > 1 || len(l.wake) > 0 {
			// Callers that have just been answered often call again. Without a turn now, they would
			// split into two groups that wait for each other. One yield may come straight back.
			runtime.Gosched()
			runtime.Gosched()
		}
	}
}

// take returns a lane's next pipeline.
func (s *sender) take(l *lane) (batch []*attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := min(len(l.waiting), maxPipeline)
	if batch, l.waiting = l.waiting[:n:n], l.waiting[n:]; len(l.waiting) > 0 {
		nudge(l.wake)
	}
	return slices.DeleteFunc(batch, func(a *attempt) bool { return !a.claim() })
}

// dissolve takes a lane out of use, and sends what was waiting in it one by one.
func (s *sender) dissolve(l *lane) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lanes[l.key] == l {
		delete(s.lanes, l.key)
	}
	for _, a := range l.waiting {
		if a.claim() {
			go s.transmit(a)
		}
	}
	l.waiting = nil
}

// transmit sends attempts that have been claimed. Each is left with its own reply or error.
func (s *sender) transmit(batch ...*attempt) {
	if len(batch) == 1 {
		if err := s.rdb.Process(batch[0].ctx, batch[0]); err == nil || errors.Is(err, redis.Nil) {
			s.answered.Store(true)
		}
	} else if len(batch) > 1 {
		s.pipeline(batch)
	}
	for _, a := range batch {
		close(a.done)
	}
}

func (s *sender) pipeline(batch []*attempt) {
	ctx, pipe := context.Background(), s.rdb.Pipeline()
	for _, a := range batch {
		_ = pipe.Process(ctx, a)
	}
	_, err := pipe.Exec(ctx)
	if err == nil {
		return
	}
	told := slices.ContainsFunc(batch, func(a *attempt) bool { return a.Err() != nil })
	for _, a := range batch {
		if !told { // One of the user's hooks has failed.
			a.SetErr(err)
		} else if s.cluster != nil && mayBeStale(a.Err()) {
			a.SetErr(staleError{a.Err()})
		}
	}
}

// nudge leaves a signal in a channel that holds one.
func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
