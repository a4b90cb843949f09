package group

import (
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/test/fuzzing"
)

func payloadOf(frame codec.Writer) []byte { return frame.Buf[len(peer.NewFrame(0).Buf):] }

// The same bytes are tried as a request and as a response.
func FuzzDecodeAppend(f *testing.F) {
	request := &raft.AppendEntriesRequest{RPCHeader: headerOf([]byte(Member{Node: "a", Number: 1}.id())), Term: 3}
	f.Add(payloadOf(encodeAppend(Member{Number: 2}, request)))
	request.PrevLogEntry, request.PrevLogTerm, request.LeaderCommitIndex = 300, 2, 299
	request.Entries = []*raft.Log{{Term: 2, Data: []byte("data")}, {Term: 3, Type: raft.LogNoop}}
	fuzzing.AddDamaged(f, payloadOf(encodeAppend(Member{Number: 2}, request)), 50)
	f.Add(payloadOf(encodeAppendResponse(&raft.AppendEntriesResponse{Term: 3, LastLog: 302, Success: true})))

	f.Fuzz(func(t *testing.T, payload []byte) {
		var response, sameResponse raft.AppendEntriesResponse
		if decodeAppendResponse(payload, &response) == nil {
			require.NoError(t, decodeAppendResponse(payloadOf(encodeAppendResponse(&response)), &sameResponse))
			require.Equal(t, response, sameResponse)
		}

		r := codec.NewReader(payload)
		to := Member{Number: r.Uint()}
		var request *raft.AppendEntriesRequest
		if fuzzing.RequireFrugal(t, len(payload), func() { request = decodeAppend(r) }); r.Err() != nil {
			return
		}
		encoded := payloadOf(encodeAppend(to, request))
		r = codec.NewReader(encoded)
		require.Equal(t, to.Number, r.Uint())
		require.Equal(t, request, decodeAppend(r))
		require.NoError(t, r.Err())

		r = codec.NewReader(encoded[:len(encoded)-1])
		r.Uint()
		decodeAppend(r)
		require.ErrorIs(t, r.Err(), codec.ErrCorrupt, "a request that is cut short")
	})
}
