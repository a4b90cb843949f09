package client_test

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"

	"github.com/flotilla-kv/flotilla/client"
)

var errNoRoute = &net.OpError{Op: "dial", Err: errors.New("no route")}

// A standIn takes the place of the server, for tests on a fake clock. It is given the size of each
// pipeline. Unless it fails, every command is answered with 1.
type standIn func(commands int) error

func (standIn) DialHook(next redis.DialHook) redis.DialHook { return next }

func (s standIn) ProcessHook(redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return s.ProcessPipelineHook(nil)(ctx, []redis.Cmder{cmd})
	}
}

func (s standIn) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(_ context.Context, cmds []redis.Cmder) error {
		if err := s(len(cmds)); err != nil {
			return err
		}
		for _, cmd := range cmds {
			cmd.(interface{ SetVal(any) }).SetVal(int64(1))
		}
		return nil
	}
}

func (s standIn) connect(t *testing.T) *client.Client {
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"}) // It is never dialled.
	rdb.AddHook(s)
	t.Cleanup(func() {
		time.Sleep(time.Hour) // For what goes on in the background.
		_ = rdb.Close()
	})
	return client.New(rdb)
}

func write(ctx context.Context, c *client.Client) error {
	return client.NewSessions(c, "name", client.SessionOptions{}).Set(ctx, "id", nil)
}

func TestResendsEndWithTheContextOrTheWindow(t *testing.T) {
	for _, c := range []struct {
		first, fate, otherFate error
		timeout                time.Duration
	}{
		{errNoRoute, client.ErrNotApplied, client.ErrUnknown, time.Second},
		{errNoRoute, client.ErrNotApplied, client.ErrUnknown, time.Hour},
		{io.EOF, client.ErrUnknown, client.ErrNotApplied, time.Second},
		{io.EOF, client.ErrUnknown, client.ErrNotApplied, time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			var attempts atomic.Int64
			patterns := standIn(func(int) error {
				if attempts.Add(1) == 1 {
					return c.first
				}
				return errNoRoute
			}).connect(t)
			ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
			defer cancel()
			started := time.Now()
			err := write(ctx, patterns)
			assert.Equal(t, min(c.timeout, client.ResendWindow), time.Since(started))
			assert.ErrorIs(t, err, c.fate)
			assert.NotErrorIs(t, err, c.otherFate)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorIs(t, err, errNoRoute)
		})
	}
}

func TestLockIsGivenUpCountingFromWhenItsLastRenewalWasSent(t *testing.T) {
	const ttl, delay = 10 * time.Second, 2 * time.Second
	for _, answers := range []int64{1, 2, 5} {
		synctest.Test(t, func(t *testing.T) {
			var calls atomic.Int64
			var sent atomic.Pointer[time.Time]
			patterns := standIn(func(int) error {
				if calls.Add(1) > answers {
					time.Sleep(time.Minute)
					return io.EOF
				}
				sent.Store(new(time.Now()))
				time.Sleep(delay)
				return nil
			}).connect(t)
			lock, err := patterns.Lock(t.Context(), "name", client.LockOptions{TTL: ttl})
			require.NoError(t, err)
			<-lock.Context().Done()
			assert.Greater(t, calls.Load(), answers)
			assert.Equal(t, ttl*4/5, time.Since(*sent.Load()))
			assert.ErrorIs(t, context.Cause(lock.Context()), client.ErrLockLost)
		})
	}
}

func TestCallsShareAPipelineButDoNotWaitForOneThatIsStuck(t *testing.T) {
	const callers = 20
	for delay, want := range map[time.Duration][]int{time.Millisecond: {callers}, time.Minute: slices.Repeat([]int{1}, callers)} {
		synctest.Test(t, func(t *testing.T) {
			sizes := make(chan int, 2+callers)
			var calls atomic.Int64
			patterns := standIn(func(commands int) error {
				if n := calls.Add(1); n == 2 {
					time.Sleep(delay)
				} else if n > 2 {
					sizes <- commands
				}
				return nil
			}).connect(t)
			require.NoError(t, write(t.Context(), patterns))
			go write(context.Background(), patterns) //nolint:errcheck // It only takes up the lane.
			synctest.Wait()

			started := time.Now()
			var all sync.WaitGroup
			for range callers {
				all.Go(func() { assert.NoError(t, write(t.Context(), patterns)) })
			}
			all.Wait()
			assert.Less(t, time.Since(started), time.Second)
			require.Len(t, sizes, len(want))
			for _, size := range want {
				assert.Equal(t, size, <-sizes)
			}
		})
	}
}

func TestLockThatIsAlwaysAnsweredTooLateIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		patterns := standIn(func(int) error {
			time.Sleep(600 * time.Millisecond)
			return nil
		}).connect(t)
		ctx, cancel := context.WithTimeout(t.Context(), 2*client.ResendWindow)
		defer cancel()
		_, err := patterns.TryLock(ctx, "name", client.LockOptions{TTL: time.Second})
		assert.ErrorIs(t, err, client.ErrLockLost)
		assert.NoError(t, ctx.Err())
	})
}

// A crowdedNode answers two scripts. Then its pool is full, but for a moment in which it takes a
// pipeline and hangs up.
type crowdedNode struct{ scripts, asked atomic.Int64 }

func (n *crowdedNode) Allow() error {
	if n.scripts.Load() >= 2 && n.asked.Add(1) != 2 {
		return redis.ErrPoolTimeout
	}
	return nil
}

func (*crowdedNode) ReportResult(error) {}

func (n *crowdedNode) serve(conn net.Conn) {
	defer conn.Close()
	for in := redcon.NewReader(conn); ; {
		command, err := in.ReadCommand()
		if err != nil {
			return
		}
		reply := "-ERR unknown command\r\n"
		if string(command.Args[0]) == "evalsha" {
			if reply = ":1\r\n"; n.scripts.Add(1) > 2 {
				return
			}
			time.Sleep(time.Millisecond)
		}
		_, _ = io.WriteString(conn, reply)
	}
}

func TestPipelineThatIsLostAfterItWaitedForAConnectionIsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var node crowdedNode
		rdb := redis.NewClusterClient(&redis.ClusterOptions{
			Protocol: 2, DisableIdentity: true,
			ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
				return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: "127.0.0.1:0"}}}}, nil
			},
			Dialer: func(context.Context, string, string) (net.Conn, error) {
				near, far := net.Pipe()
				go node.serve(far)
				return near, nil
			},
			NewClient: func(options *redis.Options) *redis.Client {
				options.Limiter = &node
				return redis.NewClient(options)
			},
		})
		defer time.Sleep(time.Hour) // For what goes on in the background.
		defer rdb.Close()
		patterns := client.New(rdb)
		require.NoError(t, write(t.Context(), patterns))
		go write(context.Background(), patterns) //nolint:errcheck // It only takes up the lane.
		synctest.Wait()

		var all sync.WaitGroup
		for range 3 {
			all.Go(func() { assert.ErrorIs(t, write(t.Context(), patterns), client.ErrUnknown) })
		}
		all.Wait()
		assert.EqualValues(t, 3, node.scripts.Load())
	})
}
