package persistence

import (
	"bytes"
	"crypto/sha3"
	"crypto/subtle"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/hashicorp/raft-wal/segment"
)

// raft-wal takes anything that it cannot parse for a torn write, and cuts the segment there.
// That would silently drop acknowledged entries, so segments are judged here first.
//
//	segment = header  batch...  zeros
//	batch   = entry frame...  [index frame]  commit frame, which has the batch's CRC-32C
//	frame   = type  three zeros  length  content, padded to eight bytes
//
// A batch is written over zeros, and only once the last is synced. So power loss leaves each
// sector of the last batch either whole or zero, and nothing after it. All else is damage.
const (
	segmentHeaderBytes = 32
	frameHeaderBytes   = 8
	indexEntryBytes    = 4
	sectorBytes        = 512
)

// pad is laid over every record. Otherwise an ordinary value could hold what looks like a sector
// that was never written, or like a later batch.
var pad = sha3.SumSHAKE128([]byte("flotilla journal"), 4096)

func mask(b []byte) []byte {
	for rest := b; len(rest) > 0; {
		rest = rest[subtle.XORBytes(rest, rest, pad):]
	}
	return b
}

// wrap turns a record into the content of its frame. That starts with the length again, because a
// length that has grown would reach into the zeros and look like a torn write.
func wrap(record []byte) []byte {
	var length [lengthBytes]byte
	binary.LittleEndian.PutUint32(length[:], uint32(lengthBytes+len(record)))
	return mask(slices.Insert(record, 0, length[:]...))
}

// unwrap undoes wrap in place.
func unwrap(content []byte) []byte { return mask(content)[min(lengthBytes, len(content)):] }

// A segmentScan reads the bytes of a segment, and overwrites them as it goes.
type segmentScan struct {
	data    []byte
	batch   int // Where the batch being read starts.
	records int // In the batches before.
}

// run passes on the records of each whole batch, until the end or the first damage.
func (s *segmentScan) run(visit func(record []byte) error) error {
	for {
		frames, end, err := s.readBatch()
		if err != nil {
			return err
		} else if end == 0 {
			return s.checkNothingFollows()
		}
		for _, content := range frames {
			if err := visit(unwrap(content)); err != nil {
				return err
			}
		}
		s.batch, s.records = end, s.records+len(frames)
	}
}

// readBatch returns the contents of a batch's entry frames and where it ends, or zero if it is torn.
func (s *segmentScan) readBatch() (frames [][]byte, end int, err error) {
	at := max(s.batch, segmentHeaderBytes)
	// A value that equals the pad is blank too, so a batch with a hole is whole if its checksum holds.
	hasHole := false
	unlessTorn := func(damage error) error {
		if hasHole {
			return nil
		}
		return damage
	}
	for !s.unwritten(at, at+frameHeaderBytes) {
		kind, field := s.number(at), s.number(at+4)
		from, to := at+frameHeaderBytes, at+frameHeaderBytes+int(field)
		isCommit := func() bool { return field == crc32.Checksum(s.data[s.batch:at], castagnoli) }
		switch {
		case kind == uint32(segment.FrameCommit) && isCommit():
			return frames, from, nil
		case kind == uint32(segment.FrameIndex) && int(field) == indexEntryBytes*(s.records+len(frames)):
		case kind != uint32(segment.FrameEntry):
			return nil, 0, unlessTorn(s.damage(at))
		case s.unwritten(from, from+lengthBytes):
			if isCommit() {
				return nil, 0, unlessTorn(s.damage(at))
			}
			return nil, 0, nil
		case s.number(from)^binary.LittleEndian.Uint32(pad) != field:
			return nil, 0, unlessTorn(s.damage(at))
		}
		if to > len(s.data) {
			break
		}
		hasHole = hasHole || s.unwritten(from, to)
		if kind == uint32(segment.FrameEntry) {
			frames = append(frames, s.data[from:to])
		}
		at = (to + frameHeaderBytes - 1) &^ (frameHeaderBytes - 1)
	}
	return nil, 0, nil
}

func (s *segmentScan) number(at int) uint32 { return binary.LittleEndian.Uint32(s.data[at:]) }

func (s *segmentScan) damage(at int) error {
	return fmt.Errorf("%w: the write at offset %d fails its checks at offset %d", ErrDamaged, s.batch, at)
}

// unwritten reports whether the batch has left nothing in one of the sectors that some bytes are in.
func (s *segmentScan) unwritten(from, to int) bool {
	if to > len(s.data) {
		return true
	}
	var zeros [sectorBytes]byte
	for at := from &^ (sectorBytes - 1); at < to; at += sectorBytes {
		if sector := s.data[max(at, s.batch):min(at+sectorBytes, len(s.data))]; bytes.Equal(sector, zeros[:len(sector)]) {
			return true
		}
	}
	return false
}

// checkNothingFollows looks for a whole batch after the one that seems torn, which was then synced.
func (s *segmentScan) checkNothingFollows() error {
	for at, start := s.batch, 0; at+frameHeaderBytes <= len(s.data); at += frameHeaderBytes {
		if s.number(at) != uint32(segment.FrameCommit) {
			continue
		}
		if start > 0 && at > start && s.number(at+4) == crc32.Checksum(s.data[start:at], castagnoli) {
			return fmt.Errorf("%w: part of the write at offset %d is blank, and a later one is at offset %d", ErrDamaged, s.batch, start)
		}
		start = at + frameHeaderBytes
	}
	return nil
}
