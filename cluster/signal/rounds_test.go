package signal

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestCallersWhoArriveDuringARunShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rounds Rounds[int]
		answers, results := make(chan int), make(chan int)
		join := func() {
			go func() { results <- rounds.Join(func() int { return <-answers }) }()
			synctest.Wait()
		}
		for range 3 {
			join()
		}
		answers <- 1
		assert.Equal(t, 1, <-results)
		answers <- 2
		assert.Equal(t, []int{2, 2}, []int{<-results, <-results})
	})
}

func TestSlowRunsOverlapAndEachBeginsAfterItsCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const roundTrip = 2 * time.Millisecond
		var rounds Rounds[time.Time]
		join := func() (waited time.Duration) {
			called := time.Now()
			began := rounds.Join(func() time.Time { defer time.Sleep(roundTrip); return time.Now() })
			assert.False(t, began.Before(called))
			return time.Since(called)
		}
		for range 4 * fastestMemory {
			join()
		}
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() { assert.LessOrEqual(t, join(), roundTrip+roundSpacing) })
			time.Sleep(roundSpacing)
		}
		callers.Wait()
	})
}
