//go:build redis

package compat

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/wire"
)

func TestSketchesMoveToRedisAndBack(t *testing.T) {
	conn, err := wire.Dial(oracle.Start(t, oracle.Redis74).Addr)
	require.NoError(t, err)
	defer conn.Close()
	store := fsmtest.New(t)
	both := func(args ...string) {
		want, err := conn.Do(args...)
		require.NoError(t, err)
		require.True(t, string(want.Raw) == store.Do(args...), "%s differs", args[0])
	}
	for added, batch := 0, 1; added < 1_000_000; added, batch = added+batch, batch+1+batch/8 {
		args := []string{"PFADD", "k"}
		for i := range batch {
			args = append(args, strconv.Itoa(added+i))
		}
		both(args...)
		both("GET", "k")
		both("PFCOUNT", "k")
		// Carry on from Redis's bytes, which now hold a cached count.
		counted, err := conn.Do("GET", "k")
		require.NoError(t, err)
		both("SET", "k", string(counted.Text))
		both("PFCOUNT", "k")
	}
}
