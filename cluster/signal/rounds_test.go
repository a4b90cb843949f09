package signal

import (
	"testing"
	"testing/synctest"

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
