package persistence

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"
	"github.com/stretchr/testify/require"
)

// writeSegment returns a segment of three batches, of two records each, and where each batch
// ends. The records are zeros, which look most like a write that never happened.
func writeSegment(t *testing.T, recordBytes int, sealed bool) (data []byte, ends []int) {
	d := newCrashDisk()
	info := types.SegmentInfo{ID: 1, BaseIndex: 1, MinIndex: 1, SizeLimit: uint32(7*recordBytes + 1024)}
	if sealed {
		info.SizeLimit = uint32(5 * recordBytes)
	}
	w, err := segment.NewFiler("", d).Create(info)
	require.NoError(t, err)
	f := d.files[segment.FileName(info)]
	for index := uint64(1); index < 6; index += 2 {
		content := wrap(make([]byte, recordBytes))
		require.NoError(t, w.Append([]types.LogEntry{{Index: index, Data: content}, {Index: index + 1, Data: content}}))
		ends = append(ends, (len(bytes.TrimRight(f.cached, "\x00"))+frameHeaderBytes-1)&^(frameHeaderBytes-1))
	}
	return f.cached, ends
}

func countRecords(data []byte) (records int, err error) {
	err = scanSegment(data, func([]byte) error {
		records++
		return nil
	})
	return records, err
}

func TestEveryFlippedBitInASegmentIsDamage(t *testing.T) {
	// With records of 148 bytes the last commit ends a sector, and with 152 it does not.
	for _, recordBytes := range []int{148, 152, 600} {
		for _, sealed := range []bool{false, true} {
			data, ends := writeSegment(t, recordBytes, sealed)
			for bit := range ends[2] * 8 {
				flipped := slices.Clone(data)
				flipped[bit/8] ^= 1 << (bit % 8)
				if _, err := countRecords(flipped); err == nil {
					require.FailNow(t, "undetected", "bit %d with records of %d bytes", bit, recordBytes)
				}
			}
		}
	}
}

func TestTornWriteIsNeverDamage(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for recordBytes := 200; recordBytes < 800; recordBytes += 5 {
		whole, ends := writeSegment(t, recordBytes, recordBytes%2 == 0)
		for batch, from := range []int{0, ends[0], ends[1]} {
			for range 8 {
				data := slices.Clone(whole)
				clear(data[ends[batch]:])
				for at := from; at < ends[batch]; at += sectorBytes - at%sectorBytes {
					if rng.IntN(3) == 0 {
						clear(data[at:min(at+sectorBytes-at%sectorBytes, len(data))])
					}
				}
				want := 2 * batch
				if bytes.Equal(data[:ends[batch]], whole[:ends[batch]]) {
					want += 2
				}
				records, err := countRecords(data)
				require.NoError(t, err, "records of %d bytes", recordBytes)
				require.Equal(t, want, records)
			}
		}
	}
}

func TestBlankSectorBeforeALaterWriteIsDamage(t *testing.T) {
	data, ends := writeSegment(t, 600, false)
	clear(data[ends[0]+sectorBytes-ends[0]%sectorBytes:][:sectorBytes])
	records, err := countRecords(data)
	require.ErrorIs(t, err, ErrDamaged)
	require.Equal(t, 2, records)
}

func TestValueThatIsStoredAsBlankSectorsIsKept(t *testing.T) {
	blank := &raft.Log{Index: 1, Term: 1}
	blank.Data = pad[lengthBytes+len(encodeRecord(1, blank)):][:3*sectorBytes]
	for _, last := range []uint64{1, 3} { // It is the last write, or others follow.
		f := openFixture(t)
		require.NoError(t, f.log(1).StoreLog(blank))
		f.fill(1, 2, last, 1)
		f.kill()
		require.NoError(t, f.reopen())
		f.requireBounds(1, 1, last)
		var entry raft.Log
		require.NoError(t, f.log(1).GetLog(1, &entry))
		require.Equal(t, blank.Data, entry.Data)
	}
}

func scanSegment(data []byte, visit func(record []byte) error) error {
	return (&segmentScan{data: data}).run(visit)
}
