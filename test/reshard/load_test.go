package reshard

import (
	"errors"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/linear"
)

// thinkTime leaves most of a small machine to the servers.
const thinkTime = 2 * time.Millisecond

// repeat calls step with 0, 1, 2... until stop, which waits for the last call and may be called again.
func (f *fleet) repeat(step func(round int)) (stop func()) {
	var stopping atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for round := 0; !stopping.Load(); round++ {
			step(round)
			time.Sleep(thinkTime)
		}
	})
	stop = func() {
		stopping.Store(true)
		running.Wait()
	}
	f.t.Cleanup(stop)
	return stop
}

// awaitMore waits until count has grown by n.
func (f *fleet) awaitMore(count func() int64, n int64) {
	f.t.Helper()
	goal := count() + n
	f.await(func() error {
		return harness.Unless(count() >= goal, "%d of %d commands are unanswered", goal-count(), n)
	})
}

func (f *fleet) startTraffic(tags ...string) *linear.Traffic {
	traffic := linear.Start(f.Addrs(), tags, *seed)
	f.t.Cleanup(traffic.Stop)
	return traffic
}

func (f *fleet) requireLinearizable(traffic *linear.Traffic) linear.History {
	f.t.Helper()
	history := harness.Must(traffic.Finish())(f.t)
	f.t.Logf("seed %d: %d commands answered, %d refused, %d of unknown outcome",
		*seed, history.Count(harness.Answered), history.Count(harness.Refused), history.Count(harness.Unknown))
	err := linear.Check(history, time.Minute)
	if failure, ok := errors.AsType[*linear.Failure](err); ok {
		path := filepath.Join(harness.EvidenceDir(f.t), "history.html")
		assert.NoError(f.t, failure.Draw(path))
		f.t.Logf("the history is drawn in %s", path)
	}
	require.NoError(f.t, err)
	return history
}

// A ledger pushes 0, 1, 2... onto a list, each once, so the list shows a write that was lost,
// doubled, or applied although it was refused.
type ledger struct {
	key   string
	acked atomic.Int64
	stop  func()

	fates   []harness.Fate
	codes   map[string]int // Of the error replies.
	longest time.Duration
}

func (f *fleet) startLedger(key string) *ledger {
	l, conn := &ledger{key: key, codes: map[string]int{}}, f.Client()
	f.t.Cleanup(conn.Close)
	l.stop = f.repeat(func(round int) {
		sent := time.Now()
		result := conn.Try(key, []string{"RPUSH", key, strconv.Itoa(round)})[0]
		l.fates, l.longest = append(l.fates, result.Fate), max(l.longest, since(sent))
		if result.Err == nil {
			l.acked.Add(1)
		} else {
			l.codes[result.Code()]++
		}
	})
	return l
}

func (l *ledger) verify(f *fleet) {
	f.t.Helper()
	l.stop()
	found := map[string]int{}
	for _, item := range texts(f.do("LRANGE", l.key, "0", "-1")) {
		found[item]++
	}
	allowed := map[harness.Fate][]int{harness.Answered: {1}, harness.Refused: {0}, harness.Unknown: {0, 1}}
	for round, fate := range l.fates {
		require.Contains(f.t, allowed[fate], found[strconv.Itoa(round)], "how often push %d is in the list", round)
	}
	assert.NotContains(f.t, l.codes, "ASK")
	f.t.Logf("%d pushes, the slowest in %v; errors: %v", l.acked.Load(), l.longest, l.codes)
}

// verifyUndisturbed also requires that the only errors were redirects.
func (l *ledger) verifyUndisturbed(f *fleet) {
	f.t.Helper()
	l.verify(f)
	delete(l.codes, "MOVED")
	assert.Empty(f.t, l.codes)
}
