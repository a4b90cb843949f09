package value

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

var streamConfig = Config{StreamNodeMaxEntries: 100, StreamNodeMaxBytes: 4096}

func streamChunks(s Value) (chunks [][]byte) {
	(&Encoder{Emit: func(chunk []byte) { chunks = append(chunks, bytes.Clone(chunk)) }}).Encode(s)
	return chunks
}

func reloadStream(t *testing.T, s *Stream) *Stream {
	restored := &Stream{}
	for i, chunk := range streamChunks(s) {
		r := codec.NewReader(chunk)
		restored.Decode(r, i == 0, &streamConfig)
		require.NoError(t, r.Err())
		require.Less(t, len(chunk), 2*chunkBytes)
	}
	require.Equal(t, s.Size(), restored.Size())
	return restored
}

// busyStream returns a stream whose entries are all pending, spread over some consumers.
func busyStream(entries, consumers int) *Stream {
	s := &Stream{}
	s.AddGroup([]byte("g"), StreamID{}, 0)
	g := s.EditGroup(s.Group([]byte("g")))
	members := make([]*StreamConsumer, consumers)
	for i := range members {
		members[i] = g.AddConsumer(fmt.Append(nil, "c", i), 1)
	}
	for i := range entries {
		id := StreamID{Ms: uint64(i + 1)}
		s.Add(id, [][]byte{[]byte("job"), fmt.Append(nil, "payload-", i)}, &streamConfig)
		g.Assign(id, members[i%consumers], 1, 1)
	}
	return s
}

func TestIDMapAndItsClonesMatchAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	check := func(m *idMap[int], model map[uint64]int) {
		keys := slices.Sorted(maps.Keys(model))
		var got []uint64
		for id, value := range m.from(StreamID{}) {
			got = append(got, id.Seq)
			require.Equal(t, model[id.Seq], value)
		}
		require.Equal(t, keys, got)
		require.Equal(t, len(keys), m.count)
		for range 100 {
			seq := random.Uint64N(3000)
			at, exact := slices.BinarySearch(keys, seq)
			above, found := m.ceiling(StreamID{Seq: seq})
			require.True(t, found == (at < len(keys)) && (!found || above.id.Seq == keys[at]))
			if !exact {
				at--
			}
			below, found := m.floor(StreamID{Seq: seq})
			require.True(t, found == (at >= 0) && (!found || below.id.Seq == keys[at]))
		}
	}
	m, model := &idMap[int]{}, map[uint64]int{}
	for round := range 150 {
		before, beforeModel := m.clone(), maps.Clone(model)
		start, stride, adding := random.Uint64N(2000), 1+random.Uint64N(3), random.IntN(2) == 0
		for i := range random.Uint64N(600) {
			seq := start + i*stride
			want, had := model[seq]
			old, found := 0, false
			if adding {
				old, found = m.set(StreamID{Seq: seq}, round)
				model[seq] = round
			} else {
				old, found = m.remove(StreamID{Seq: seq})
				delete(model, seq)
			}
			require.True(t, old == want && found == had)
		}
		check(m, model)
		check(&before, beforeModel)
		if round%3 == 0 {
			m, model = &before, beforeModel
		}
	}
}

func TestStreamMatchesAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	cfg := Config{StreamNodeMaxEntries: 4, StreamNodeMaxBytes: 100}
	s, model := &Stream{}, map[uint64]string{}
	idOf := func(n uint64) StreamID { return StreamID{n / 5, n % 5} }
	show := func(e StreamEntry) string {
		text := fmt.Sprint(e.ID)
		for range 2 * e.Pairs {
			text += " " + string(e.Next(nil))
		}
		return text
	}
	for top := uint64(1); top < 4000; top++ {
		field, text := strconv.Itoa(random.IntN(2)), strconv.FormatInt(int64(random.Uint64())>>random.IntN(64), 10+random.IntN(2))
		s.Add(idOf(top), [][]byte{[]byte(field), []byte(text)}, &cfg)
		model[top] = fmt.Sprint(idOf(top), " ", field, " ", text)
		victim := random.Uint64N(top + 1)
		require.Equal(t, model[victim] != "", s.Delete(idOf(victim)))
		delete(model, victim)
		if top%100 != 0 {
			continue
		}
		s.Trim(StreamTrim{ByID: true, MinID: idOf(top / 3)})
		maps.DeleteFunc(model, func(n uint64, _ string) bool { return n < top/3 })
		s = reloadStream(t, s)
		require.Equal(t, len(model), s.Len())
		var want, forward, backward []string
		last := victim + random.Uint64N(top)
		for _, n := range slices.Sorted(maps.Keys(model)) {
			if victim <= n && n <= last {
				want = append(want, model[n])
			}
		}
		for e := range s.Ascend(idOf(victim), idOf(last)) {
			forward = append(forward, show(e))
		}
		for e := range s.Descend(idOf(victim), idOf(last)) {
			backward = append(backward, show(e))
		}
		slices.Reverse(backward)
		require.Equal(t, want, forward)
		require.Equal(t, want, backward)
	}
}

func TestStreamIsUntouchedByWritesToItsClone(t *testing.T) {
	s := busyStream(20_000, 200)
	want := streamChunks(s)
	var snapshot sync.WaitGroup
	snapshot.Go(func() { assert.Equal(t, want, streamChunks(s)) })
	clone := s.Clone().(*Stream)
	g := clone.EditGroup(clone.Group([]byte("g")))
	thief := g.EditConsumer(g.Consumer([]byte("c7")))
	for i := uint64(1); i < 20_000; i += 7 {
		clone.Add(StreamID{Ms: 20_000 + i}, [][]byte{nil, nil}, &streamConfig)
		clone.Delete(StreamID{Ms: i})
		g.Ack(StreamID{Ms: i + 1})
		g.Assign(StreamID{Ms: i + 2}, thief, 2, 2)
	}
	g.DeleteConsumer(g.Consumer([]byte("c8")))
	clone.Trim(StreamTrim{MaxLen: 15_050})
	snapshot.Wait()
	require.Equal(t, want, streamChunks(s))
	require.Equal(t, streamChunks(clone), streamChunks(reloadStream(t, clone)))
}

func streamBytesAllocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestFirstWritesToAClonedStreamCopyLittle(t *testing.T) {
	for _, consumers := range []int{1, 50_000} {
		s := busyStream(100_000, consumers)
		for i := range 20_000 {
			s.AddGroup(fmt.Append(nil, i), StreamID{}, 0)
		}
		assert.Less(t, streamBytesAllocated(func() {
			clone := s.Clone().(*Stream)
			clone.Delete(StreamID{Ms: 500})
			clone.EditGroup(clone.Group([]byte("g"))).Ack(StreamID{Ms: 500})
		}), uint64(128<<10))
	}
}

func TestCorruptStreamIsRefusedOrUsable(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	chunk, refused := streamChunks(busyStream(6, 2))[0], 0
	for range 5000 {
		damaged := bytes.Clone(chunk)
		damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		s, r := &Stream{}, codec.NewReader(damaged)
		if s.Decode(r, true, &streamConfig); r.Err() != nil {
			refused++
			continue
		}
		count := 0
		for e := range s.Descend(StreamID{}, MaxStreamID) {
			for range 2 * e.Pairs {
				e.Next(nil)
			}
			count++
		}
		require.Equal(t, s.Len(), count)
	}
	require.NotZero(t, refused)
}

func BenchmarkStreamCloneAndAck(b *testing.B) {
	s := busyStream(1_000_000, 10)
	for b.Loop() {
		clone := s.Clone().(*Stream)
		clone.EditGroup(clone.Group([]byte("g"))).Ack(StreamID{Ms: 500})
	}
}
