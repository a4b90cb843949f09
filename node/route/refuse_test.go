package route

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
)

func TestEachRefusalLastsForTheInputThatHadArrivedWithIt(t *testing.T) {
	var r refusals
	r.refuse(&step{request: fsm.Request{Slot: 1}}, errDown)
	r.RefuseUntil(100)
	r.refuse(&step{request: fsm.Request{Slot: 2}}, ErrUncertain)
	require.False(t, r.Forgivable(99))

	r.Forgive(100)
	require.NoError(t, r.refused[1].err)
	require.ErrorIs(t, r.refused[2].err, errAfterLoss, "only the first command's fate is unknown")

	require.True(t, r.HasNewRefusals())
	r.RefuseUntil(200)
	require.False(t, r.Forgivable(199))
	require.True(t, r.Forgivable(200))
	r.Forgive(200)
	require.Empty(t, r.refused)
}
