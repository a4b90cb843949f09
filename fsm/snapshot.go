package fsm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/zeebo/xxh3"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/slots"
)

// A snapshot is a stream of frames, each a 4-byte length and that many bytes:
//
//	header:  snapshotVersion  uvarint(shard)  seed  varint(now)  owned  versions
//	then any number of batches of keyspace records
//	then an empty frame, so that a stream cut short is never taken for a whole one
//
// The file that holds it adds the checksum.
const snapshotVersion = 1

var allSlots = slots.Ranges{{0, slots.Count - 1}}

// Save streams the state to w. Equal states give equal bytes.
func (s *State) Save(w io.Writer) error {
	var header codec.Writer
	header.Byte(snapshotVersion)
	header.Uint(uint64(s.shard))
	header.Fixed(uint64(s.keys.Config.Seed))
	header.Int(s.now)
	header.Bytes(s.owned[:])
	s.keys.EncodeVersions(&header)

	writeFrame := func(frame []byte) error {
		if err := binary.Write(w, binary.LittleEndian, uint32(len(frame))); err != nil {
			return err
		}
		_, err := w.Write(frame)
		return err
	}
	if err := writeFrame(header.Buf); err != nil {
		return err
	}
	if err := s.keys.Export(allSlots, writeFrame); err != nil {
		return err
	}
	return writeFrame(nil)
}

// Load builds the state that Save wrote.
func Load(r io.Reader) (*State, error) {
	var frame bytes.Buffer
	if err := readFrame(r, &frame); err != nil {
		return nil, err
	}
	header := codec.NewReader(frame.Bytes())
	if version := header.Byte(); version != snapshotVersion {
		return nil, fmt.Errorf("snapshot has version %d, and this release reads version %d", version, snapshotVersion)
	}
	s := New(uint32(header.Uint()), header.Fixed(), nil)
	s.now = header.Int()
	owned := header.Bytes()
	s.keys.DecodeVersions(header)
	if len(owned) != len(s.owned) || header.More() {
		header.Fail()
	}
	copy(s.owned[:], owned)

	err := header.Err()
	for err == nil {
		if err = readFrame(r, &frame); err != nil {
			break
		}
		if frame.Len() == 0 {
			return s, nil
		}
		err = s.keys.Import(frame.Bytes())
	}
	return nil, fmt.Errorf("reading snapshot: %w", err)
}

// readFrame allocates as bytes arrive, so that a corrupt length costs nothing.
func readFrame(r io.Reader, frame *bytes.Buffer) error {
	frame.Reset()
	var length uint32
	err := binary.Read(r, binary.LittleEndian, &length)
	if err == nil {
		_, err = io.CopyN(frame, r, int64(length))
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Digest returns a hash of the whole state. Replicas at one log index have the same.
func (s *State) Digest() string {
	hasher := xxh3.New()
	_ = s.Save(hasher) // A hasher never fails.
	return fmt.Sprintf("%x", hasher.Sum128().Bytes())
}
