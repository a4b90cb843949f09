package persistence

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/hashicorp/raft"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

// MaxEntryBytes is the size of the largest Raft entry. raft-wal writes a record of over
// 64 MiB without complaint and then cannot read it, so that no replica could restart.
const MaxEntryBytes = 63 << 20

// A record of the journal is one entry of one replica's Raft log:
//
//	CRC-32C of the rest  uvarint(replica)  uvarint(index)  uvarint(term)  type  data
//
// An entry replaces the replica's earlier entries from its index on, so truncation needs no
// record of its own. A record of the type discardThrough drops those up to its index instead.
const discardThrough raft.LogType = 0xff

func encodeRecord(replica uint64, entry *raft.Log) []byte {
	w := codec.Writer{Buf: codec.Borrow(40 + len(entry.Data))[:crc32.Size]}
	w.Uint(replica)
	w.Uint(entry.Index)
	w.Uint(entry.Term)
	w.Byte(byte(entry.Type))
	return seal(append(w.Buf, entry.Data...))
}

// decodeRecord returns an entry whose data points into record.
func decodeRecord(record []byte) (replica uint64, entry raft.Log, err error) {
	r, err := unseal(record)
	if err != nil {
		return 0, entry, err
	}
	replica = r.Uint()
	entry = raft.Log{Index: r.Uint(), Term: r.Uint(), Type: raft.LogType(r.Byte()), Data: r.Rest()}
	return replica, entry, r.Err()
}

// seal puts the checksum of the rest in the first bytes of b. raft-wal does not check
// what it reads back.
func seal(b []byte) []byte {
	binary.LittleEndian.PutUint32(b, crc32.Checksum(b[crc32.Size:], castagnoli))
	return b
}

func unseal(b []byte) (*codec.Reader, error) {
	if len(b) < crc32.Size || binary.LittleEndian.Uint32(b) != crc32.Checksum(b[crc32.Size:], castagnoli) {
		return nil, fmt.Errorf("%w: a record fails its checksum", ErrDamaged)
	}
	return codec.NewReader(b[crc32.Size:]), nil
}
