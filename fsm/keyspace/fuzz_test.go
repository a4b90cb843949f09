package keyspace_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/fuzzing"
)

func exported(t testing.TB, keys *keyspace.Keyspace) (batches [][]byte) {
	require.NoError(t, keys.Export(slots.Split(1), func(batch []byte) error {
		batches = append(batches, bytes.Clone(batch))
		return nil
	}))
	return batches
}

// Whatever records are imported, the keys that they make must survive another export and import.
func FuzzImport(f *testing.F) {
	for i, script := range fuzzing.Scripts(f, 4, 30, fsmtest.New(f).Now) {
		s := fsmtest.New(f)
		if i%2 == 0 { // A long member takes each collection out of its compact form.
			long := string(bytes.Repeat([]byte("m"), 65))
			s.Do([][]string{{"SADD", "s", long, "1"}, {"HSET", "h", "f", long}, {"ZADD", "z", "1", long}, {"SETBIT", "b", "900000", "1"}}[i/2%4]...)
		}
		for _, c := range script {
			s.DoBytes(c.Bytes())
		}
		for _, batch := range exported(f, s.State.Keys()) {
			fuzzing.AddDamaged(f, batch, 2)
		}
	}
	f.Fuzz(func(t *testing.T, batch []byte) {
		keys, again := keyspace.New(value.DefaultConfig(42)), keyspace.New(value.DefaultConfig(42))
		var err error
		if fuzzing.RequireFrugal(t, len(batch), func() { err = keys.Import(batch) }); err != nil {
			return
		}
		batches := exported(t, keys)
		for _, b := range batches {
			b = bytes.Clone(b)
			require.NoError(t, again.Import(b))
			clear(b) // Snapshots reuse their buffer, so nothing may point into it.
		}
		require.Equal(t, batches, exported(t, again))
		require.Equal(t, keys.Len(), again.Len())
		require.Equal(t, keys.Bytes(), again.Bytes())
		require.Equal(t, keys.Earliest(), again.Earliest())
	})
}
