package traffic

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	flotilla "github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/test/chaos/check"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

const (
	// shortLease runs out in many outages.
	shortLease = time.Second
	// limitKeyTime is how long calls go to one key of a limiter that never refills.
	limitKeyTime = 10 * time.Second
	jobQueues    = 2
	readsPerLoss = 40
)

// library returns the client library on a go-redis client with its default retries.
func (c *client) library() *flotilla.Client {
	addrs := c.traffic.cfg.Addrs
	options := &redis.UniversalOptions{Addrs: addrs().Cluster, IsClusterMode: !c.standalone}
	if options.Password = wire.EndpointAt(options.Addrs[0]).Password; c.standalone {
		options.Addrs = options.Addrs[:1]
	}
	options.Dialer = func(ctx context.Context, _, addr string) (net.Conn, error) {
		if ports := addrs().Standalone; c.standalone { // As behind a load balancer.
			addr = ports[rand.IntN(len(ports))]
		}
		conn, err := wire.EndpointAt(addr).Dial(ctx, addr)
		if err != nil {
			return nil, err
		}
		return lossy{conn}, nil
	}
	rdb := redis.NewUniversalClient(options)
	c.libraries = append(c.libraries, rdb)
	return flotilla.New(rdb)
}

// A lossy connection now and then breaks just as a reply arrives, which faults alone seldom bring about.
type lossy struct{ net.Conn }

func (c lossy) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err == nil && rand.IntN(readsPerLoss) == 0 {
		_ = c.Close()
		return 0, io.EOF
	}
	return n, err
}

// call times a call to the library, and takes its fate from its error.
func (c *client) call(key string, do func(context.Context) error) check.Attempt {
	ctx, cancel := context.WithTimeout(c.traffic.alive, c.timeout)
	defer cancel()
	a := check.Attempt{Key: key, Client: c.id, Call: c.now()}
	err := do(ctx)
	a.Return = c.now()
	refused, unknown := errors.Is(err, flotilla.ErrNotApplied), errors.Is(err, flotilla.ErrUnknown)
	if refused {
		a.Fate = harness.Refused
	} else if err != nil {
		a.Fate = harness.Unknown
	}
	if err != nil && (refused == unknown || strings.Contains(err.Error(), "ERR ")) {
		record(c, &c.history.Surprises, fmt.Sprintf("%q for %s at %v", err, key, a.Return))
	}
	return a
}

// fencedLocks is the workload of the library's lock, and of a resource that checks its tokens.
type fencedLocks struct {
	mu       sync.Mutex
	greatest map[string]int64
}

func (w *fencedLocks) join(c *client) func(tag string) {
	if c.readOnly {
		return func(string) {}
	}
	library := c.library()
	var last *check.Grant
	return func(tag string) {
		if last != nil {
			w.write(c, *last) // As by a holder that was paused.
			last = nil
		} else if c.coin() {
			last = w.hold(c, library, tag[1:2])
		}
	}
}

func (w *fencedLocks) hold(c *client, library *flotilla.Client, name string) *check.Grant {
	acquire, key := library.Lock, "{lock:"+name+"}"
	if c.coin() {
		acquire = library.TryLock
	}
	var lock *flotilla.Lock
	g := check.Grant{Attempt: c.call(name, func(ctx context.Context) (err error) {
		lock, err = acquire(ctx, name, flotilla.LockOptions{TTL: shortLease})
		return err
	})}
	if lock == nil {
		return nil
	}
	g.Token = lock.Token()
	w.write(c, g)
	if c.random.IntN(10) == 0 {
		select { // This takes renewals.
		case <-time.After(2 * shortLease):
		case <-c.traffic.alive.Done():
		}
	}
	r := c.Transact(key, []string{"HGET", key, "token"}, []string{"PEXPIRETIME", key})
	if items := r.Reply.Items; len(items) == 2 && string(items[0].Text) == strconv.FormatInt(g.Token, 10) {
		g.HeldUntil = min(c.now(), time.UnixMilli(items[1].Int()).Sub(c.history.Started))
	}
	w.write(c, g)
	record(c, &c.history.Grants, g)
	ctx, cancel := context.WithTimeout(c.traffic.alive, c.timeout)
	defer cancel()
	_ = lock.Unlock(ctx) // Otherwise it expires.
	return &g
}

func (w *fencedLocks) write(c *client, g check.Grant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	record(c, &c.history.Fenced, check.FencedWrite{Grant: g, Accepted: g.Token >= w.greatest[g.Key]})
	w.greatest[g.Key] = max(w.greatest[g.Key], g.Token)
}

func (*fencedLocks) audit(*client) error { return nil }

// limiters is the workload of the library's limiters: some that refill, and some that only a jump
// in time could.
type limiters struct{}

func (limiters) join(c *client) func(tag string) {
	if c.readOnly {
		return func(string) {}
	}
	library := c.library()
	return func(string) {
		if c.coin() {
			return
		}
		op, key, create := check.LimitOp{Smooth: c.coin(), Count: 2, Period: time.Second}, "refilling", flotilla.NewWindowLimiter
		if c.coin() {
			op.Count, op.Period, key = 20, 30*24*time.Hour, strconv.Itoa(int(c.now()/limitKeyTime))
		}
		if op.Smooth {
			create, key = flotilla.NewSmoothLimiter, "smooth "+key
		}
		op.Attempt = c.call(key, func(ctx context.Context) error {
			limiter, err := create(library, "chaos", flotilla.Limit{Count: op.Count, Period: op.Period})
			if err != nil {
				return err
			}
			decision, err := limiter.Allow(ctx, key)
			op.Allowed = decision.Allowed
			return err
		})
		record(c, &c.history.Limits, op)
	}
}

func (limiters) audit(*client) error { return nil }

// jobs is the workload of the library's queue. The clients that elsewhere only read are its workers.
type jobs struct{}

// A job fails so many times before it succeeds.
type job struct {
	Name     string
	Failures int
}

func (c *client) jobQueues() (queues []*flotilla.Queue[job]) {
	library := c.library()
	for i := range jobQueues {
		queues = append(queues, flotilla.NewQueue[job](library, strconv.Itoa(i), flotilla.QueueOptions{
			Lease: shortLease, MaxAttempts: 1 << 30, Backoff: 50 * time.Millisecond, MaxBackoff: 100 * time.Millisecond, OnError: func(error) {},
		}))
	}
	return queues
}

func (c *client) work(ctx context.Context, running *sync.WaitGroup, queues []*flotilla.Queue[job]) {
	for _, q := range queues {
		running.Go(func() {
			q.Work(ctx, 4, func(_ context.Context, j flotilla.Job[job]) error {
				if j.Attempt <= j.Value.Failures {
					return errors.New("not yet")
				}
				record(c, &c.history.Jobs.Done, check.JobRun{Job: j.Value.Name, Attempt: j.Attempt})
				return nil
			})
		})
	}
}

func (jobs) join(c *client) func(tag string) {
	queues := c.jobQueues()
	if c.readOnly {
		c.work(c.traffic.alive, &c.working, queues)
		return func(string) {}
	}
	return func(string) {
		if c.random.IntN(3) > 0 {
			return
		}
		j, q := job{Name: c.unique(), Failures: c.random.IntN(4) / 3}, queues[c.random.IntN(len(queues))]
		delay := time.Duration(c.random.IntN(4)/3) * 100 * time.Millisecond
		record(c, &c.history.Jobs.Enqueued, c.call(j.Name, func(ctx context.Context) error {
			_, err := q.EnqueueAfter(ctx, delay, j)
			return err
		}))
	}
}

func (jobs) audit(c *client) error {
	queues := c.jobQueues()
	ctx, stop := context.WithCancel(context.Background())
	defer c.working.Wait()
	defer stop()
	c.work(ctx, &c.working, queues)
	for _, q := range queues {
		err := harness.Await(func() error {
			counts, err := q.Counts(ctx)
			if counts != (flotilla.QueueCounts{}) {
				return fmt.Errorf("a queue still has %+v", counts)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	c.history.Jobs.Drained = true
	return nil
}
