package fsm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/zeebo/xxh3"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/slots"
)

// SnapshotVersion is that of this layout. A snapshot is a stream of frames, each a 4-byte length and that many bytes:
//
//	snapshot = header  scripts  keys  [keys, if staged]
//	header   = SnapshotVersion  uvarint(shard)  seed  varint(now)  owned  move  uvarint(accepted)  staged
//	scripts  = text...  an empty frame
//	keys     = versions and thresholds  batch of records...  an empty frame
//
// The empty frame keeps a stream that was cut short from being taken for a whole one.
// The file that holds the snapshot adds the checksum.
const SnapshotVersion = 1

var allSlots = slots.Ranges{{0, slots.Count - 1}}

// Save streams the state to w. Equal states give equal bytes.
func (s *State) Save(w io.Writer) error {
	var header codec.Writer
	header.Byte(SnapshotVersion)
	header.Uint(uint64(s.shard))
	header.Fixed(uint64(s.keys.Config.Seed))
	header.Int(s.now)
	header.Bytes(s.owned[:])
	s.move.encode(&header)
	header.Uint(s.accepted)
	header.Bool(s.staged != nil)
	if err := writeFrame(w, header.Buf); err != nil {
		return err
	}
	if err := s.scripts.save(w); err != nil {
		return err
	}
	if err := saveKeys(w, s.keys); err != nil || s.staged == nil {
		return err
	}
	return saveKeys(w, s.staged)
}

func saveKeys(w io.Writer, keys *keyspace.Keyspace) error {
	var versions codec.Writer
	keys.EncodeVersions(&versions)
	keys.Config.EncodeThresholds(&versions)
	if err := writeFrame(w, versions.Buf); err != nil {
		return err
	}
	if err := keys.Export(allSlots, func(batch []byte) error { return writeFrame(w, batch) }); err != nil {
		return err
	}
	return writeFrame(w, nil)
}

func writeFrame(w io.Writer, frame []byte) error {
	if err := binary.Write(w, binary.LittleEndian, uint32(len(frame))); err != nil {
		return err
	}
	_, err := w.Write(frame)
	return err
}

// Load builds the state that Save wrote.
func Load(r io.Reader) (*State, error) {
	var frame bytes.Buffer
	if err := readFrame(r, &frame); err != nil {
		return nil, err
	}
	header := codec.NewReader(frame.Bytes())
	if version := header.Byte(); version != SnapshotVersion {
		return nil, fmt.Errorf("snapshot has version %d, and this release reads version %d", version, SnapshotVersion)
	}
	s := New(uint32(header.Uint()), header.Fixed(), nil)
	s.now = header.Int()
	owned, move, accepted, staged := header.Bytes(), decodeMove(header), header.Uint(), header.Bool()
	if header.Err() != nil || len(owned) != len(s.owned) || header.More() {
		return nil, fmt.Errorf("reading snapshot: %w", codec.ErrCorrupt)
	}
	copy(s.owned[:], owned)
	s.setMove(move)
	s.accepted = accepted

	err := s.scripts.load(r, &frame)
	if err == nil {
		err = loadKeys(r, &frame, s.keys)
	}
	if err == nil && staged {
		s.staged = keyspace.New(s.keys.Config)
		err = loadKeys(r, &frame, s.staged)
	}
	if err != nil {
		return nil, fmt.Errorf("reading snapshot: %w", err)
	}
	return s, nil
}

func loadKeys(r io.Reader, frame *bytes.Buffer, keys *keyspace.Keyspace) error {
	if err := readFrame(r, frame); err != nil {
		return err
	}
	versions := codec.NewReader(frame.Bytes())
	keys.DecodeVersions(versions)
	if keys.Config.DecodeThresholds(versions); versions.Err() != nil || versions.More() {
		return codec.ErrCorrupt
	}
	for {
		if err := readFrame(r, frame); err != nil || frame.Len() == 0 {
			return err
		}
		if err := keys.Import(frame.Bytes()); err != nil {
			return err
		}
	}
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
