package rdb

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func listOf[T any](items ...T) Counted[T] { return Counted[T]{len(items), slices.Values(items)} }

func words(text string) [][]byte { return bytes.Fields([]byte(text)) }

// fileOf joins a section for each function.
func fileOf(t testing.TB, sections ...func(*Writer)) []byte {
	var out bytes.Buffer
	file := NewFile(&out)
	for _, write := range sections {
		w := NewWriter(file)
		write(w)
		require.NoError(t, w.Flush())
	}
	require.NoError(t, file.Close())
	return out.Bytes()
}

// unchecked frames records with a checksum of zero.
func unchecked(magic, records string) []byte {
	return []byte(magic + records + "\xff" + string(zeros[:8]))
}

func sample(t testing.TB) []byte {
	return fileOf(t, func(w *Writer) {
		w.Aux("note", []byte("n"))
		w.Function([]byte("#!lua"))
		w.Key(3, []byte("string"), 77)
		w.String([]byte("v"))
		w.Key(3, []byte("empty"), 78)
		w.List(listOf[[]byte]())
		w.Key(3, []byte("set"), 0)
		w.PackedSet(slices.Values(words("a -5000 007")))
	}, func(w *Writer) {
		w.Key(0, []byte("hash"), 0)
		w.TimedHash(listOf(HashField{[]byte("f"), []byte("v"), 9}, HashField{[]byte("g"), nil, 0}), 9)
		w.Key(0, []byte("bloom"), 79)
		w.Bloom(func(emit func([]byte)) { emit([]byte("x")); emit([]byte("y")) })
		w.Key(0, []byte("stream"), 0)
		id := StreamID{1, 1}
		pending := listOf(Delivery{id, 5, 1})
		w.Stream(&StreamSource{
			Length: 1, Last: id, Entries: func(yield func(StreamID, [][]byte) bool) { yield(id, words("f 1")) },
			Groups: listOf(GroupSource{Name: "g", Pending: pending, Consumers: listOf(ConsumerSource{Name: "c", Pending: pending})}),
		})
	})
}

func describePart(p *Part) string {
	return fmt.Sprintf(" %s=%s%s@%d", p.Name, p.Value, bytes.Join(p.Pairs, []byte(",")), p.Time)
}

// readAll describes each record in a line.
func readAll(src *bufio.Reader, smallBytes int) (lines []string, err error) {
	r := NewReader(src)
	for r.SmallBytes = smallBytes; ; {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return lines, nil
		} else if err != nil {
			return lines, err
		}
		var line strings.Builder
		if record.Kind != KeyRecord {
			fmt.Fprintf(&line, "%s:%s", record.Name, record.Value)
		} else {
			fmt.Fprintf(&line, "%d/%s@%d", record.DB, record.Name, record.ExpireAt)
			if err := r.Parts(func(p *Part) error { line.WriteString(describePart(p)); return nil }); err != nil {
				return lines, err
			}
		}
		lines = append(lines, line.String())
	}
}

func buffered(b []byte) *bufio.Reader { return bufio.NewReader(bytes.NewReader(b)) }

func TestReaderReturnsWhatWasWrittenAndStopsAtTheEnd(t *testing.T) {
	want := []string{
		"note:n", ":#!lua", "3/string@77 =v@0", "3/set@0 =a@0 =-5000@0 =007@0", "0/hash@0 f=v@9 g=@0",
		"0/bloom@79 =x@0 =y@0", "0/stream@0 =f,1@0 =@0 g=@0 g=@5 g=c@0 g=c@0",
	}
	for _, smallBytes := range []int{1, 40, 1 << 20} {
		for _, wrap := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader} {
			src := bufio.NewReader(wrap(bytes.NewReader(append(sample(t), "*1\r\n"...))))
			lines, err := readAll(src, smallBytes)
			require.NoError(t, err)
			assert.Equal(t, want, lines)
			rest, _ := io.ReadAll(src)
			assert.Equal(t, "*1\r\n", string(rest))
		}
	}
}

func TestReaderDoesNotWaitForBytesAfterTheEnd(t *testing.T) {
	src := bufio.NewReader(io.MultiReader(bytes.NewReader(sample(t)), iotest.ErrReader(errors.New("read too far"))))
	_, err := readAll(src, 1<<20)
	assert.NoError(t, err)
}

func TestEveryTruncationAndEveryChangedByteIsNoticed(t *testing.T) {
	file := sample(t)
	for i := range file {
		_, err := readAll(buffered(file[:i]), 1<<20)
		require.ErrorIs(t, err, ErrTruncated, "cut at %d", i)
		require.EqualValues(t, i, err.(*Error).Offset) //nolint:errorlint // It is promised.

		changed := bytes.Clone(file)
		changed[i] ^= 4
		_, err = readAll(buffered(changed), 1<<20)
		require.Error(t, err, "changed at %d", i)
	}
}

func TestErrorsNameTheCauseTheKeyAndTheOffset(t *testing.T) {
	for want, file := range map[string][]byte{
		"corrupt data: this is not an RDB file, at offset 9":                                     []byte("*2\r\n$6\r\nSELECT"),
		"unknown RDB version 15: the newest known are Redis's 14 and Valkey's 80, at offset 9":   unchecked("REDIS0015", ""),
		"unknown RDB version 81: the newest known are Redis's 14 and Valkey's 80, at offset 9":   unchecked("VALKEY081", ""),
		"the checksum does not match, at offset 18":                                              []byte("REDIS0012\xff12345678"),
		`the data ends too soon, in key "k" at offset 14`:                                        []byte("REDIS0012\x00\x01k\x05a"),
		`unsupported data: a value of the module type vectorset, in key "k" at offset 21`:        unchecked("REDIS0014", "\x07\x01k\x81\xbd\xe7-\xa2\xbb\x1e\xb4\x00"),
		`unsupported data: an array, in key "k" at offset 12`:                                    unchecked("REDIS0014", "\x1c\x01k"),
		`corrupt data: a listpack is malformed, in key "k" at offset 22`:                         unchecked("REDIS0012", "\x14\x01k\x09\x09\x00\x00\x00\x02\x00\x01\x01\xff"),
		`corrupt data: a compressed string claims an impossible length, in key "k" at offset 16`: unchecked("REDIS0012", "\x00\x01k\xc3\x02\x7f\xff\x00a"),
	} {
		_, err := readAll(buffered(file), 1<<20)
		assert.EqualError(t, err, want)
	}
}

func TestRecordsBesideKeysAreUnderstood(t *testing.T) {
	const module = "\xf7\x81\xbd\xe7-\xa2\xbb\x1e\xb4\x00\x02\x01" + "\x01\x07\x03ffff\x04dddddddd\x05\x01s\x00"
	r := NewReader(buffered(unchecked("REDIS0012", module+"\xfe\x20\xfb\x01\x01\xf4\x05\x01\x01\xfd\x02\x00\x00\x00\xf8\x09\xf9\x08\x00\xc0\xff\x00")))
	record, err := r.Next()
	require.NoError(t, err)
	assert.Equal(t, Record{Kind: ModuleRecord, Name: []byte("vectorset"), Idle: -1, Freq: -1}, *record)
	record, err = r.Next()
	require.NoError(t, err)
	assert.Equal(t, Record{Kind: KeyRecord, Name: []byte("-1"), DB: 32, Form: String, ExpireAt: 2000, Idle: 9, Freq: 8, Small: true}, *record)

	lines, err := readAll(buffered([]byte("REDIS0004\x00\x01k\x01v\xff")), 100)
	require.NoError(t, err, "files had no checksum before version 5")
	assert.Len(t, lines, 1)
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func manyKeys(t testing.TB, n int) []byte {
	return fileOf(t, func(w *Writer) {
		for i := range n {
			w.Key(0, fmt.Appendf(nil, "key:%d", i), 0)
			w.String([]byte("a value of some length"))
		}
	})
}

func TestMemoryDoesNotGrowWithTheFile(t *testing.T) {
	const n = 200_000
	compressed := append([]byte{0, 'a'}, bytes.Repeat([]byte{7 << 5, 255, 0}, n)...)
	for name, test := range map[string]struct {
		file []byte
		want Extent
	}{
		"small keys": {manyKeys(t, n), Extent{n, 22 * n}},
		"one list": {fileOf(t, func(w *Writer) {
			w.Key(0, nil, 0)
			w.List(listOf(slices.Repeat([][]byte{make([]byte, 50)}, n)...))
		}), Extent{n, 50 * n}},
		"one compressed string": {
			unchecked("REDIS0012", string(appendNumber(appendNumber([]byte{typeString, 0, stringLZF}, uint64(len(compressed))), 1+264*n))+string(compressed)),
			Extent{Bytes: 1 + 264*n},
		},
		"a length that is a lie": {file: []byte("REDIS0012\x01\x01k\x01\x80\x1f\xff\xff\xffabc")},
	} {
		var total Extent
		r := NewReader(buffered(test.file))
		r.SmallBytes = 1000
		assert.Less(t, allocatedBy(func() {
			for _, err := r.Next(); err == nil; _, err = r.Next() {
				extent, _ := r.Measure()
				total = Extent{total.Parts + extent.Parts, total.Bytes + extent.Bytes}
			}
		}), uint64(1<<20), name)
		assert.Equal(t, test.want.Bytes, total.Bytes, name)
		assert.GreaterOrEqual(t, total.Parts, test.want.Parts, name)
	}
}

func BenchmarkSmallKeys(b *testing.B) {
	const n = 100_000
	file, payload := manyKeys(b, n), []byte{}
	for b.Loop() {
		r := NewReader(buffered(file))
		for _, err := r.Next(); err == nil; _, err = r.Next() {
			payload = r.AppendPayload(payload[:0])
		}
	}
	b.ReportMetric(float64(n*b.N)/b.Elapsed().Seconds(), "keys/s")
}

// FuzzReader checks that a small key's payload holds the same parts as the file does.
func FuzzReader(f *testing.F) {
	f.Add(sample(f))
	f.Add(unchecked("REDIS0006", "\x09\x01k\x07\x01\x01f\x01\x00v\xff"+"\x0b\x01l\x0a\x02\x00\x00\x00\x01\x00\x00\x00\x07\x00"))
	f.Add(unchecked("REDIS0009", "\x0e\x01k\x01\x0d\x0d\x00\x00\x00\x0a\x00\x00\x00\x01\x00\x00\xf2\xff"+"\x03\x01z\x01\x01m\x031.5"))
	f.Add(unchecked("VALKEY080", "\x16\x01k\x01\x01f\xc3\x06\x15\x01ab\xe0\x0a\x01\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, file []byte) {
		r := NewReader(bufio.NewReaderSize(bytes.NewReader(file), 16))
		r.SmallBytes = 200
		for record, err := r.Next(); err == nil; record, err = r.Next() {
			if !record.Small {
				continue
			}
			var inFile, inPayload string
			payload, err := ParsePayload(r.AppendPayload(nil))
			require.NoError(t, err)
			require.NoError(t, payload.Parts(nil, func(p *Part) error { inPayload += describePart(p); return nil }))
			require.NoError(t, r.Parts(func(p *Part) error { inFile += describePart(p); return nil }))
			require.Equal(t, inFile, inPayload)
		}
	})
}
