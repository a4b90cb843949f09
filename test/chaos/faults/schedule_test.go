package faults

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func names(faults []Fault) (all []string) {
	for _, f := range faults {
		all = append(all, f.Name)
	}
	return all
}

func TestLastingLossComesOneAtATimeAndToAHealthyCluster(t *testing.T) {
	schedule := NewSchedule(All, 1)
	for range 10000 {
		e, lasting := schedule.Next(), 0
		for _, f := range e.Faults {
			if f.Lasting {
				lasting++
			}
		}
		require.LessOrEqual(t, lasting, 1)
		require.True(t, lasting == 0 || e.NeedsHealth)
	}
}

func TestEveryFaultComesAloneAndMixed(t *testing.T) {
	var alone, mixed []string
	schedule := NewSchedule(All, 1)
	for range 2000 {
		if e := schedule.Next(); len(e.Faults) == 1 {
			alone = append(alone, names(e.Faults)...)
		} else {
			mixed = append(mixed, names(e.Faults)...)
		}
	}
	assert.Subset(t, alone, names(All))
	assert.Subset(t, mixed, names(All))
}

func TestScheduleFollowsFromItsSeed(t *testing.T) {
	deal := func(seed uint64) (all [][]string) {
		schedule := NewSchedule(All, seed)
		for range 20 {
			all = append(all, names(schedule.Next().Faults))
		}
		return all
	}
	assert.Equal(t, deal(1), deal(1))
	assert.NotEqual(t, deal(1), deal(2))
}

func TestFaultsAreSelectedByNameAndFamily(t *testing.T) {
	chosen, err := Select("clock,kill,-skew,kill")
	require.NoError(t, err)
	assert.Equal(t, []string{"jump", "kill"}, names(chosen))
	for _, list := range []string{"", "kil", "all,-all"} {
		_, err := Select(list)
		assert.Error(t, err, list)
	}
}
