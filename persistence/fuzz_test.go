package persistence

import (
	"hash/crc32"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

// The fuzzer would never hit on a checksum, so it supplies what the checksum covers.
func FuzzDecodeRecord(f *testing.F) {
	for i, entry := range []raft.Log{
		{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: []byte("members")},
		{Index: 1 << 40, Term: 300, Data: make([]byte, 100)},
		{Index: 1<<64 - 1, Type: discardThrough},
	} {
		f.Add(encodeRecord(uint64(i)<<20, &entry)[crc32.Size:], uint(i*37))
	}
	f.Add([]byte{}, uint(0))
	f.Add([]byte("\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x7f"), uint(0))

	f.Fuzz(func(t *testing.T, body []byte, bit uint) {
		record := seal(append(make([]byte, crc32.Size), body...))
		if replica, entry, err := decodeRecord(record); err == nil {
			sameReplica, sameEntry, err := decodeRecord(encodeRecord(replica, &entry))
			require.NoError(t, err)
			require.Equal(t, replica, sameReplica)
			require.Equal(t, entry, sameEntry)
		}
		_, _, err := decodeRecord(record[:bit%crc32.Size])
		require.ErrorIs(t, err, ErrDamaged, "a record cut inside its checksum")
		record[bit/8%uint(len(record))] ^= 1 << (bit % 8)
		_, _, err = decodeRecord(record)
		require.ErrorIs(t, err, ErrDamaged, "a record with one bit changed")
	})
}
