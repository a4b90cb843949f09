package fsm_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
)

func TestAWriteIsServedAsAReadExactlyWhenItWouldChangeNothing(t *testing.T) {
	store, reader, served := fsmtest.New(t), fsm.Reader{}, 0
	for i := range 20_000 {
		request, err := store.Request(fsmtest.Args("PFADD", "visitors", fmt.Sprint(i), fmt.Sprint(i/2)))
		require.NoError(t, err)
		read, _ := reader.Read(store.State, request, store.Now, 0, nil)
		logged := store.Apply(func(e *fsm.Entry) { e.AddRequest(request) })
		if read.Fate == fsm.Done {
			served++
			require.Equal(t, logged.Results[0].Reply, read.Reply)
			require.Empty(t, logged.Changes)
		} else if i > 5000 { // By now the sketch is dense.
			require.NotEmpty(t, logged.Changes)
		}
	}
	require.Positive(t, served)

	request, err := store.Request(fsmtest.Args("SET", "k", "v"))
	require.NoError(t, err)
	read, _ := reader.Read(store.State, request, store.Now, 0, nil)
	require.Equal(t, fsm.NeedsLog, read.Fate)
}
