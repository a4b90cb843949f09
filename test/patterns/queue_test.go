package patterns

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// work runs a worker until the test ends or stop is called.
func (s *site) work(q *client.Queue[int], concurrency int, handle client.Handler[int]) (stop func()) {
	ctx, cancel := context.WithCancel(s.ctx)
	var running sync.WaitGroup
	running.Go(func() { q.Work(ctx, concurrency, handle) })
	stop = func() {
		cancel()
		running.Wait()
	}
	s.Cleanup(stop)
	return stop
}

// queue has a lease that never ends, unless it is given one. So its workers must be woken.
func (s *site) queue(c *client.Client, options client.QueueOptions) *client.Queue[int] {
	if options.Lease == 0 {
		options.Lease = never
	}
	return client.NewQueue[int](c, s.name, options)
}

func (s *site) awaitCounts(q *client.Queue[int], want client.QueueCounts) {
	s.Helper()
	s.await(fmt.Sprintf("the queue has %+v", want), func() bool { return must(q.Counts(s.ctx))(s) == want })
}

func into(jobs chan<- client.Job[int]) client.Handler[int] {
	return func(_ context.Context, job client.Job[int]) error {
		jobs <- job
		return nil
	}
}

func TestEachJobRunsOnceThroughLostRepliesAndLeavesNothing(t *testing.T) {
	onBothPorts(t, func(s *site) {
		const jobs, concurrency = 60, 4
		c, proxy := s.proxied()
		proxy.dropEveryOther()
		q := s.queue(c, client.QueueOptions{})
		var runs [jobs]atomic.Int64
		for _, worker := range []*client.Queue[int]{q, s.queue(s.client, client.QueueOptions{})} {
			var running atomic.Int64
			s.work(worker, concurrency, func(ctx context.Context, job client.Job[int]) error {
				defer running.Add(-1)
				assert.LessOrEqual(s, running.Add(1), int64(concurrency))
				runs[job.Value].Add(1)
				return s.rdb.Exists(ctx, s.name).Err()
			})
		}
		s.awaitListener(s.key("queue"))
		together(jobs, func(i int) {
			_, err := q.Enqueue(s.ctx, i)
			assert.NoError(s, err)
		})
		s.awaitCounts(q, client.QueueCounts{})
		for i := range runs {
			assert.EqualValues(s, 1, runs[i].Load(), "job %d", i)
		}
		assert.Zero(s, must(s.rdb.XLen(s.ctx, s.key("queue")).Result())(s))
	})
}

func TestDelayedJobWaitsItsTime(t *testing.T) {
	onBothPorts(t, func(s *site) {
		q, ran := s.queue(s.client, client.QueueOptions{}), make(chan client.Job[int], 3)
		s.work(q, 1, into(ran))
		s.awaitListener(s.key("queue"))
		must(q.EnqueueAfter(s.ctx, never, 1))(s)
		id := must(q.EnqueueAfter(s.ctx, 100*time.Millisecond, 2))(s)
		assert.Equal(s, client.Job[int]{ID: id, Value: 2, Attempt: 1}, receive(s, ran))
		s.awaitCounts(q, client.QueueCounts{Delayed: 1})
	})
}

func TestFailingJobIsTriedAgainAndThenDead(t *testing.T) {
	onBothPorts(t, func(s *site) {
		const flaky, hopeless, panicking, invalid = 0, 1, 2, 3
		q := s.queue(s.client, client.QueueOptions{MaxAttempts: 3, Backoff: 10 * time.Millisecond})
		var ids [4]string
		var runs [4]atomic.Int64
		for i := range ids {
			ids[i] = must(q.Enqueue(s.ctx, i))(s)
		}
		s.work(q, 4, func(_ context.Context, job client.Job[int]) error {
			assert.Equal(s, ids[job.Value], job.ID)
			assert.EqualValues(s, runs[job.Value].Add(1), job.Attempt)
			switch {
			case job.Value == flaky && job.Attempt == 3:
				return nil
			case job.Value == panicking:
				panic("a bug")
			case job.Value == invalid:
				return fmt.Errorf("no such user: %w", client.ErrNoRetry)
			}
			return errors.New("no luck")
		})
		s.awaitCounts(q, client.QueueCounts{Dead: 3})
		first := must(q.Dead(s.ctx, "", 1))(s)
		require.Len(s, first, 1)
		dead := map[string]string{}
		for _, job := range append(first, must(q.Dead(s.ctx, first[0].Entry, 10))(s)...) {
			dead[job.ID] += fmt.Sprintf("%s after %d: %.12s", job.Body, job.Attempts, job.Reason)
		}
		assert.Equal(s, map[string]string{
			ids[hopeless]: "1 after 3: no luck", ids[panicking]: "2 after 3: panic: a bug", ids[invalid]: "3 after 1: no such user",
		}, dead)
	})
}

func TestFailedJobWaitsForItsBackoff(t *testing.T) {
	s := newSite(t, shared, false)
	q := s.queue(s.client, client.QueueOptions{Backoff: never})
	must(q.Enqueue(s.ctx, 1))(s)
	s.work(q, 1, func(context.Context, client.Job[int]) error { return errors.New("no luck") })
	s.awaitCounts(q, client.QueueCounts{Delayed: 1})
	due := time.UnixMilli(int64(s.rdb.ZRangeWithScores(s.ctx, s.key("queue")+":delayed", 0, 0).Val()[0].Score))
	assert.InEpsilon(t, never, time.Until(due), 0.3)
}

func TestJobOfAWorkerThatIsCutOffGoesToAnother(t *testing.T) {
	onBothPorts(t, func(s *site) {
		options := client.QueueOptions{Lease: time.Second, MaxAttempts: 100, OnError: func(error) {}}
		c, proxy := s.proxied()
		q, begun, ran := s.queue(s.client, options), make(chan context.Context, 1), make(chan client.Job[int], 100)
		id := must(q.Enqueue(s.ctx, 1))(s)
		s.work(s.queue(c, options), 1, func(ctx context.Context, _ client.Job[int]) error {
			proxy.then(full)
			begun <- ctx
			<-ctx.Done()
			return ctx.Err()
		})
		first := receive(s, begun)
		s.work(q, 1, into(ran))
		job := receive(s, ran)
		assert.Equal(s, id, job.ID)
		assert.Greater(s, job.Attempt, 1)
		receive(s, first.Done())
		assert.ErrorIs(s, context.Cause(first), client.ErrJobLost)
		s.awaitCounts(q, client.QueueCounts{})
	})
}

func TestLongJobStaysWithItsWorkerAndGoesBackWhenThatStops(t *testing.T) {
	t.Parallel()
	s := newSite(t, shared, false)
	const lease = 4 * time.Second
	q, begun, ran := s.queue(s.client, client.QueueOptions{Lease: lease}), make(chan struct{}, 10), make(chan client.Job[int], 10)
	id := must(q.Enqueue(s.ctx, 1))(s)
	stop := s.work(q, 1, func(ctx context.Context, _ client.Job[int]) error {
		begun <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	})
	receive(s, begun)
	s.work(q, 1, into(ran))
	assert.Never(t, func() bool { return len(ran) > 0 }, lease+lease/3, 100*time.Millisecond)
	stop()
	assert.Equal(t, client.Job[int]{ID: id, Value: 1, Attempt: 1}, receive(s, ran))
}

func TestQueueIsBounded(t *testing.T) {
	s := newSite(t, shared, false)
	q := s.queue(s.client, client.QueueOptions{MaxJobs: 4, MaxDead: 2, MaxAttempts: 1})
	must(q.EnqueueAfter(s.ctx, never, 0))(s)
	for i := range 3 {
		must(q.Enqueue(s.ctx, i))(s)
	}
	_, err := q.Enqueue(s.ctx, 4)
	assert.ErrorIs(t, err, client.ErrQueueFull)
	assert.Equal(t, client.QueueCounts{Ready: 3, Delayed: 1}, must(q.Counts(s.ctx))(s))
	s.work(q, 1, func(context.Context, client.Job[int]) error { return errors.New("no luck") })
	s.awaitCounts(q, client.QueueCounts{Delayed: 1, Dead: 2})

	_, err = client.NewQueue[string](s.client, s.name, client.QueueOptions{}).Enqueue(s.ctx, strings.Repeat("x", client.MaxJobBytes))
	assert.ErrorIs(t, err, client.ErrNotApplied)
}

func TestFullFetchOfTheLargestJobsFitsAScript(t *testing.T) {
	s := newSite(t, harness.Start(t, harness.Config{Nodes: 1, Shards: 1}), false)
	const jobs = 32
	q := client.NewQueue[string](s.client, s.name, client.QueueOptions{OnError: func(err error) { t.Error(err) }})
	for range jobs {
		must(q.EnqueueAfter(s.ctx, time.Millisecond, strings.Repeat("x", client.MaxJobBytes-len(`""`))))(s)
	}
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	var ran atomic.Int64
	q.Work(ctx, jobs, func(context.Context, client.Job[string]) error {
		if ran.Add(1) == jobs {
			cancel()
		}
		return nil
	})
	assert.EqualValues(t, jobs, ran.Load())
}
