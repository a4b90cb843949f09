package signal

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestCourteousJobTakesTwiceAsLongOnlyWhileClientsWork(t *testing.T) {
	for step, want := range []time.Duration{100 * time.Millisecond, 200 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			count, start := 0, time.Now()
			giveWay := Courtesy(func() int { return count })
			for range 100 {
				time.Sleep(time.Millisecond)
				count += step
				giveWay()
			}
			require.Equal(t, want, time.Since(start))
		})
	}
}
