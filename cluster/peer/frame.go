package peer

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

// A Kind says what a frame or a stream is for. The numbers are part of the protocol.
type Kind uint8

// The kinds of frames.
const (
	kindReply Kind = iota
	kindError
	kindPing
	kindLeaders
	KindAppend    // Raft's AppendEntries.
	KindVote      // Raft's RequestVote.
	KindPreVote   // Raft's RequestPreVote.
	KindElect     // Raft's TimeoutNow.
	KindTerm      // A replica's term and its node's clock.
	KindPoll      // A replica's view of its leader and its log.
	KindReport    // The state of all a node's replicas.
	KindLead      // Asks a leader to hand over.
	KindPublish   // A pub/sub message.
	KindStep      // A step of a slot move, for a shard's leader to propose.
	KindDigest    // A replica's digest at a checkpoint.
	KindChange    // An operator's change, for the control group's leader.
	KindFence     // Ends a broken session of forwarded requests.
	KindFacts     // What only a shard's leader knows.
	KindAmend     // An edit of the state, for the control group's leader.
	KindAwait     // Waits until a node acts on a version of the state.
	KindMoved     // Slots have gone to another shard.
	KindShortage  // Says that the sender's disk is nearly full.
	KindEdit      // An edit of the catalog, for the control group's leader.
	KindAwaitEdit // Waits until a node has a version of the catalog.
	KindActivity  // How busy a node is, for the page.
	KindFirm      // Asks a leader for an entry that is synced.
)

// The kinds of streams, each of which is a connection of its own.
const (
	streamLink Kind = iota + 128
	streamGossip
	StreamSnapshot
	StreamFounding // The only kind that a node outside the cluster may open.
	StreamForward  // Requests for a shard's leader.
	StreamChanges  // The keys that change on a node, for the caches of another's clients.
	StreamBackup   // The keys of a shard, for a backup.
)

// A frame is a header and a payload. A reply has the id of its call; id zero wants none.
//
//	payload length, 4 bytes  kind  id, 4 bytes  payload
const (
	headerBytes   = 9
	maxFrameBytes = 64 << 20
	// trustedBytes is the most that a header alone makes a reader allocate. Beyond that the
	// buffer grows with what has arrived.
	trustedBytes = 1 << 20
)

// NewFrame returns a frame to write a payload of about size bytes to. Sending does not keep it.
func NewFrame(size int) codec.Writer {
	return codec.Writer{Buf: append(codec.Borrow(headerBytes+size), make([]byte, headerBytes)...)}
}

// JSONFrame returns a frame holding v, for messages that are too rare for speed to matter.
func JSONFrame[T any](v T) (codec.Writer, error) {
	payload, err := json.Marshal(v)
	frame := NewFrame(len(payload))
	frame.Buf = append(frame.Buf, payload...)
	return frame, err
}

func finish(frame codec.Writer, kind Kind, id uint32) []byte {
	binary.LittleEndian.PutUint32(frame.Buf, uint32(len(frame.Buf)-headerBytes))
	frame.Buf[4] = byte(kind)
	binary.LittleEndian.PutUint32(frame.Buf[5:], id)
	return frame.Buf
}

func checkLength(length, limit int64) error {
	if length > limit {
		return fmt.Errorf("a frame of %d bytes is over the limit of %d", length, limit)
	}
	return nil
}

// A frameReader reads frames of up to limit bytes, each into a buffer of its own.
type frameReader struct {
	r      io.Reader
	limit  uint32
	header [headerBytes]byte
}

func (fr *frameReader) read() (kind Kind, id uint32, payload []byte, err error) {
	if _, err := io.ReadFull(fr.r, fr.header[:]); err != nil {
		return 0, 0, nil, err
	}
	length := binary.LittleEndian.Uint32(fr.header[:])
	if err := checkLength(int64(length), int64(fr.limit)); err != nil {
		return 0, 0, nil, err
	}
	payload = make([]byte, min(length, trustedBytes))
	_, err = io.ReadFull(fr.r, payload)
	for err == nil && len(payload) < int(length) {
		arrived := payload
		payload = make([]byte, min(int(length), 8*len(arrived)))
		_, err = io.ReadFull(fr.r, payload[copy(payload, arrived):])
	}
	return Kind(fr.header[4]), binary.LittleEndian.Uint32(fr.header[5:]), payload, err
}

// maxMessageBytes bounds a JSON message on a stream. The largest is the cluster's state.
const maxMessageBytes = 8 << 20

// WriteMessage writes v to a stream.
func WriteMessage[T any](w io.Writer, v T) error {
	frame, err := JSONFrame(v)
	if err == nil {
		_, err = w.Write(finish(frame, kindReply, 0))
	}
	return err
}

// ReadMessage reads what WriteMessage wrote, and nothing beyond it.
func ReadMessage[T any](r io.Reader) (T, error) { return readMessage[T](r, maxMessageBytes) }

func readMessage[T any](r io.Reader, limit uint32) (v T, err error) {
	_, _, payload, err := (&frameReader{r: r, limit: limit}).read()
	if err == nil {
		err = json.Unmarshal(payload, &v)
	}
	return v, err
}
