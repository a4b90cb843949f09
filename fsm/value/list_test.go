package value

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

func listContent(l *List, from End) []string {
	elems, cursor := make([]string, l.Len()), l.Cursor(from, 0)
	for i := range elems {
		elems[l.Distance(from, i)] = string(cursor.Next())
	}
	return elems
}

func listEncoded(l *List) (chunks [][]byte) {
	e := Encoder{Emit: func(chunk []byte) { chunks = append(chunks, bytes.Clone(chunk)) }}
	e.Encode(l)
	return chunks
}

func listReloaded(t *testing.T, l *List, cfg *Config) *List {
	decoded := &List{}
	for i, chunk := range listEncoded(l) {
		r := codec.NewReader(chunk)
		decoded.Decode(r, i == 0, cfg)
		require.NoError(t, r.Err())
	}
	return decoded
}

func listRandomElement(rng *rand.Rand) string {
	switch rng.IntN(8) {
	case 0:
		return strconv.FormatInt(int64(rng.Uint64())>>rng.IntN(64), 10)
	case 1:
		return string(bytes.Repeat([]byte{byte(rng.IntN(8) * 32)}, rng.IntN(12)))
	case 2:
		return string(bytes.Repeat([]byte{'x'}, rng.IntN(90)))
	}
	return strconv.Itoa(rng.IntN(50))
}

// changeLists makes one random change to the model and to each of the lists.
func changeLists(rng *rand.Rand, cfg *Config, model []string, lists ...*List) []string {
	text, end, index, count := listRandomElement(rng), End(rng.IntN(2) == 0), rng.IntN(max(1, len(model))), rng.IntN(4)
	elem, far := []byte(text), map[End]int{Tail: 1}[end]
	var change func(*List)
	switch op := rng.IntN(10); {
	case op < 4 || len(model) == 0:
		model = slices.Insert(model, far*len(model), text)
		change = func(l *List) { l.Expect(1, len(elem), cfg); l.Push(end, elem, cfg) }
	case op < 7:
		model = slices.Insert(model, index+far, text)
		change = func(l *List) { l.Expect(1, len(elem), cfg); l.Insert(index, end, elem, cfg) }
	case op < 8:
		model[index] = text
		change = func(l *List) { l.Expect(1, len(elem), cfg); l.Set(index, elem, cfg); l.Shrink(cfg) }
	case op < 9:
		if count = min(count, len(model)); rng.IntN(800) == 0 {
			count = index
		}
		first := far * (len(model) - count)
		model = slices.Delete(model, first, first+count)
		change = func(l *List) { l.Drop(end, count); l.Shrink(cfg) }
	default:
		for i, removed := far*(len(model)-1), 0; 0 <= i && i < len(model) && removed < count; i += 1 - 2*far {
			if model[i] == text {
				model, removed, i = slices.Delete(model, i, i+1), removed+1, i-1+far
			}
		}
		change = func(l *List) { l.Remove(elem, end, count); l.Shrink(cfg) }
	}
	for _, l := range lists {
		change(l)
	}
	return model
}

func TestListBehavesLikeASliceHoweverItIsClonedOrReloaded(t *testing.T) {
	for _, chunkBytes := range []int{64, 512} {
		rng, cfg := rand.New(rand.NewPCG(3, 4)), &Config{ListMaxListpackBytes: chunkBytes}
		list, twin := &List{}, &List{}
		var model []string
		var readers sync.WaitGroup
		for range 100 {
			for range 300 {
				model = changeLists(rng, cfg, model, list, twin)
			}
			require.Equal(t, model, listContent(list, Tail))
			require.Equal(t, listEncoded(list), listEncoded(twin))
			require.Equal(t, list.Size(), twin.Size())

			original, content := list, slices.Clone(model)
			readers.Go(func() { assert.Equal(t, content, listContent(original, Head)) })
			t.Cleanup(func() { assert.Equal(t, content, listContent(original, Head)) })
			list, twin = original.Clone().(*List), listReloaded(t, twin, cfg)
		}
		readers.Wait()
	}
}

func TestListCloneKeepsItsContentWhenTheOriginalChanges(t *testing.T) {
	rng, cfg := rand.New(rand.NewPCG(5, 6)), &Config{ListMaxListpackBytes: 64}
	list := &List{}
	var model []string
	for round := range 100 {
		clone, content := list.Clone().(*List), listContent(list, Head)
		for range round {
			model = changeLists(rng, cfg, model, list)
		}
		require.Equal(t, content, listContent(clone, Head))
	}
}

func TestListDecodeRejectsWhatEncodeNeverWrites(t *testing.T) {
	for name, encoded := range map[string]string{
		"empty chunk":        "\x01\x00",
		"broken pack":        "\x00\x03\x01a\x02",
		"two listpacks":      "\x00\x03\x01a\x01\x00\x03\x01a\x01\x00",
		"lone listpack":      "\x00\x03\x01a\x01\x01",
		"number as text":     "\x00\x03\x017\x01\x00",
		"needless escape":    "\x00\x04\x02\xc0a\x02\x00",
		"number with a zero": "\x00\x04\x02\x80\x01\x02\x00",
	} {
		r := codec.NewReader([]byte(encoded))
		(&List{}).Decode(r, true, &Config{ListMaxListpackBytes: 64})
		assert.Error(t, r.Err(), name)
	}
}

func BenchmarkList(b *testing.B) {
	const length = 5_000_000
	cfg, elem := &Config{ListMaxListpackBytes: 8192}, []byte("element:12345678")
	list := BuildList(cfg, func(push func([]byte)) {
		for range length {
			push(elem)
		}
	})
	run := func(name string, op func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				op()
			}
		})
	}
	run("PushAndPop", func() { list.Push(Tail, elem, cfg); list.Drop(Head, 1) })
	run("Index", func() { cursor := list.Cursor(Head, length/2); cursor.Next() })
	run("CloneAndPush", func() { list.Clone().(*List).Push(Tail, elem, cfg) })
}
