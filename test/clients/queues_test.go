package clients

import (
	"context"
	"errors"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const (
	bullQueue = "{jobs}"
	// bullStall allows for a job that was handed out in a reply that died with its node. BullMQ
	// takes it back once its lock of 30 s has run out, at a check that it makes every 30 s.
	bullStall = 90*time.Second + harness.Patience
)

func driveBullMQ(f fleet) *driver {
	return drive(f.t, "node", append([]string{"node/bullmq.js", bullQueue}, f.Addrs()...)...)
}

func TestBullMQRunsDelayedRetriedAndRepeatedJobs(t *testing.T) {
	t.Parallel()
	f := start(t, 3)
	bull := driveBullMQ(f)
	waited := must(strconv.Atoi(must(bull.call("delay", "500"))(t)[0]))(t)
	assert.GreaterOrEqual(t, waited, 500)
	assert.Equal(t, []string{"3"}, must(bull.call("retry", "2"))(t))

	const repeats = 10
	must(bull.call("repeat", strconv.Itoa(repeats)))(t)
	f.moveSlotOf(bullQueue)
	f.awaitCount(2+repeats, harness.Patience, func() int { return bull.count(t, "completed") })
	assert.Equal(t, 2+repeats, bull.count(t, "ran"))
	assert.Zero(t, bull.count(t, "unfinished"))
}

func TestBullMQLosesNoJobWhileLeadersAreKilled(t *testing.T) {
	t.Parallel()
	const jobs, kills = 20_000, 4
	f := start(t, 3)
	bull := driveBullMQ(f)
	ran := func() int { return bull.count(t, "ran") }
	const share = jobs / kills // Each kill comes while its share is being added and run.
	for first := 0; first < jobs; first += share {
		must(bull.call("produce", strconv.Itoa(first), strconv.Itoa(first+share)))(t)
		f.awaitCount(first+share/10, bullStall, ran)
		t.Logf("killing the queue's leader after %d jobs", ran())
		f.failOver(bullQueue)
		f.heal()
	}
	f.awaitCount(jobs, bullStall, ran)
	f.awaitCount(jobs, bullStall, func() int { return bull.count(t, "completed") })
	assert.Zero(t, bull.count(t, "unfinished"))
}

func TestAsynqLosesNoTaskThroughAKilledLeaderAndASlotMove(t *testing.T) {
	t.Parallel()
	const tasks, workers, queueKey = 300, 4, "{default}"
	f := start(t, 3)
	options := asynq.RedisClusterClientOpt{Addrs: f.Addrs()}
	producer, inspector := asynq.NewClient(options), asynq.NewInspector(options)
	defer producer.Close()
	defer inspector.Close()
	enqueue := func(kind string, options ...asynq.Option) {
		must(producer.Enqueue(asynq.NewTask(kind, nil), append(options, asynq.Retention(time.Hour))...))(t)
	}
	enqueue("flaky")
	enqueue("delayed", asynq.ProcessIn(time.Second))
	for range tasks - 2 {
		enqueue("plain")
	}

	// The leader dies while every worker holds a task, and they go on once their client has found
	// the next. A task that asynq fails to fetch or to mark as done comes back only with its
	// recovery of leases, which takes minutes.
	var begun atomic.Int64
	killed := make(chan struct{})
	release := sync.OnceFunc(func() { close(killed) })
	shared := newGoRedis(t, cluster, f.Addrs())
	server := asynq.NewServerFromRedisClient(shared, asynq.Config{
		Concurrency: workers, LogLevel: asynq.ErrorLevel,
		RetryDelayFunc: func(int, error, *asynq.Task) time.Duration { return time.Second },
	})
	require.NoError(t, server.Start(asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
		if begun.Add(1) > tasks/3 {
			<-killed
		}
		if retries, _ := asynq.GetRetryCount(ctx); task.Type() == "flaky" && retries == 0 {
			return errors.New("not yet")
		}
		return nil
	})))
	defer server.Shutdown()
	defer release()

	f.awaitCount(tasks/3+workers, harness.Patience, func() int { return int(begun.Load()) })
	f.failOver(queueKey)
	f.await(func() error { return shared.Exists(t.Context(), queueKey).Err() })
	release()
	f.heal()
	f.moveSlotOf(queueKey)
	f.await(func() error {
		info, err := inspector.GetQueueInfo("default")
		if err != nil {
			return err
		}
		return unless(info.Completed == tasks && info.Size == tasks && info.FailedTotal == 1, "the queue is %+v", info)
	})
}

// Debian's packages are for its own interpreters, which need not be the first on the path.
const debianPython, debianRuby = "/usr/bin/python3", "/usr/bin/ruby"

func TestCeleryAndSidekiqLoseNoJobThroughAFollowerWhileTheLeaderIsKilled(t *testing.T) {
	t.Parallel()
	const jobs = 5000
	for name, framework := range map[string]struct{ producer, worker []string }{
		"Celery": {
			[]string{debianPython, "python/celery_jobs.py"},
			[]string{debianPython, "-m", "celery", "--workdir", "python", "--app", "celery_jobs", "worker"},
		},
		"Sidekiq": {
			[]string{debianRuby, "ruby/sidekiq_jobs.rb"},
			[]string{"/usr/bin/sidekiq", "--require", "./ruby/sidekiq_jobs.rb"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, 1)
			leader := f.leaderOf("done")
			addr := f.Others(leader)[0].StandaloneAddr
			url := "REDIS_URL=redis://" + addr
			spawn(t, exec.Command("env", append([]string{url}, framework.worker...)...))
			producer := drive(t, "env", append([]string{url}, framework.producer...)...)
			require.NoError(t, producer.send("produce", strconv.Itoa(jobs)))

			store := newGoRedis(t, plain, []string{addr})
			done := func() int { return int(must(store.SCard(t.Context(), "done").Result())(t)) }
			f.awaitCount(1, callTimeout, done) // The interpreters have to start.
			f.awaitCount(jobs/10, harness.Patience, done)
			require.Less(t, done(), jobs, "the jobs ended before the kill")
			leader.Kill()
			f.awaitCount(jobs, harness.Patience, done)
			assert.Equal(t, []string{strconv.Itoa(jobs)}, must(producer.receive())(t))
		})
	}
}
