package peer

import (
	"bytes"
	"encoding/binary"
	"io"
	"log/slog"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/cluster/socket"
	"github.com/flotilla-kv/flotilla/test/fuzzing"
)

func frameOf(kind Kind, id uint32, payload []byte) []byte {
	frame := NewFrame(len(payload))
	frame.Buf = append(frame.Buf, payload...)
	return finish(frame, kind, id)
}

// rewrite reads frames until that fails, and returns them as they would be sent.
func rewrite(r io.Reader) (frames []byte, err error) {
	for reader := (frameReader{r: r, limit: maxFrameBytes}); ; {
		kind, id, payload, err := reader.read()
		if err != nil {
			return frames, err
		}
		frames = append(frames, frameOf(kind, id, payload)...)
	}
}

func FuzzFrames(f *testing.F) {
	fuzzing.AddDamaged(f, slices.Concat(frameOf(kindPing, 1, nil), frameOf(KindAppend, 1<<31, []byte("entries")), frameOf(kindError, 0, []byte("no"))), 50)
	f.Add(append(binary.LittleEndian.AppendUint32(nil, maxFrameBytes), "a header that promises 64 MiB"...))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var frames []byte
		var err error
		fuzzing.RequireFrugal(t, len(stream), func() { frames, err = rewrite(bytes.NewReader(stream)) })
		require.True(t, bytes.HasPrefix(stream, frames), "the frames read are not those sent")
		if rest := stream[len(frames):]; len(rest) >= headerBytes {
			require.Greater(t, int64(binary.LittleEndian.Uint32(rest)), int64(len(rest)-headerBytes), "a whole frame was left unread")
		}
		inPieces, piecesErr := rewrite(iotest.OneByteReader(bytes.NewReader(stream)))
		require.Equal(t, frames, inPieces)
		require.Equal(t, err, piecesErr)
	})
}

func TestAFrameOfAnySizeIsReadWhole(t *testing.T) {
	for _, size := range []int{trustedBytes, trustedBytes + 1, 8*trustedBytes + 1} {
		frame := frameOf(KindAppend, 1, bytes.Repeat([]byte("0123456"), size)[:size])
		read, _ := rewrite(bytes.NewReader(frame))
		require.True(t, bytes.Equal(frame, read), "%d bytes", size)
	}
}

// Nothing but founding is open to a stranger, and a stranger leaves no trace.
func FuzzHandshake(f *testing.F) {
	for _, hello := range []handshake{
		{Versions: OwnVersions(), Kind: streamLink, Cluster: "ours", From: "b", Addr: "b:1", To: "a"},
		{Versions: OwnVersions(), Kind: streamLink, Cluster: "ours", From: "b", Addr: "b:1", To: "c"},
		{Versions: OwnVersions(), Kind: streamLink, Cluster: "theirs", From: "b", Addr: "b:1"},
		{Kind: streamLink, Cluster: "ours"},
		{Versions: OwnVersions(), Kind: StreamSnapshot, Cluster: "ours"},
		{Versions: OwnVersions(), Kind: StreamFounding},
	} {
		frame, err := JSONFrame(hello)
		require.NoError(f, err)
		fuzzing.AddDamaged(f, frame.Buf[headerBytes:], 10)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		var hello handshake
		var err error
		fuzzing.RequireFrugal(t, min(len(payload), maxHandshakeBytes), func() {
			hello, err = readMessage[handshake](bytes.NewReader(frameOf(kindReply, 0, payload)), maxHandshakeBytes)
		})
		if err != nil {
			return
		}
		n := &Network{log: slog.New(slog.DiscardHandler), self: "a", cluster: "ours", addrs: map[NodeID]string{}} // It has no socket.
		n.HandleStream(streamLink, func(*socket.Conn) {})
		n.HandleStream(StreamFounding, func(*socket.Conn) {})
		member := hello.Kind == streamLink && hello.Cluster == "ours" && (hello.To == "" || hello.To == "a")
		welcome := hello.Versions == OwnVersions() && (member || hello.Kind == StreamFounding)

		handler, refusal := n.admit(hello)
		require.Equal(t, welcome, handler != nil)
		require.Equal(t, welcome, refusal == "")
		require.Equal(t, welcome && member, len(n.addrs) > 0, "whether its address was noted")
	})
}
