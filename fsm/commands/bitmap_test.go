package commands_test

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
)

func TestLongestBitmapStaysSparse(t *testing.T) {
	s := fsmtest.New(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	assert.Equal(t, ":0\r\n", s.Do("SETBIT", "a", "4294967295", "1"))
	assert.Equal(t, "*1\r\n:0\r\n", s.Do("BITFIELD", "b", "SET", "u8", "#100000", "7"))
	assert.Equal(t, ":536870912\r\n", s.Do("BITOP", "OR", "c", "a", "b"))
	s.Reload()
	assert.Equal(t, ":4\r\n", s.Do("BITCOUNT", "c"))
	assert.Equal(t, ":4294967295\r\n", s.Do("BITPOS", "c", "1", "100001"))
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(32<<20))
}

func TestBitmapCommandsStopAtTheirLimits(t *testing.T) {
	const outOfRange = "-ERR bit offset is not an integer or out of range\r\n"
	s := fsmtest.New(t)
	assert.Equal(t, outOfRange, s.Do("BITFIELD", "a", "SET", "u8", "0", "1", "SET", "u2", "4294967295", "1"))
	assert.Equal(t, outOfRange, s.Do("BITFIELD", "a", "SET", "i64", "#288230376151711744", "1"))
	assert.Equal(t, ":0\r\n", s.Do("EXISTS", "a"))

	s.Do("SETBIT", "a", "4294967295", "1")
	for _, source := range []string{"a", "absent"} {
		bitop := append([]string{"BITOP", "XOR", "b", "a"}, slices.Repeat([]string{source}, 10_000)...)
		assert.Equal(t, "-"+string(commands.ErrBudget)+"\r\n", s.Do(bitop...))
	}
	assert.Equal(t, ":0\r\n", s.Do("EXISTS", "b"))
}

// BenchmarkBits covers the families that are made of bits: bitmaps, sketches and filters.
func BenchmarkBits(b *testing.B) {
	for _, line := range []string{
		"SETBIT bitmap ? 1", "BITFIELD bitmap INCRBY u8 ? 1", "BITCOUNT bitmap", "BITOP AND out bitmap bitmap",
		"PFADD dense ?", "PFADD sparse 999", "PFCOUNT dense", "PFCOUNT dense sparse", "BF.ADD filter ?", "BF.EXISTS filter ?",
	} {
		b.Run(line, func(b *testing.B) {
			s := fsmtest.New(b)
			s.Do("SET", "bitmap", strings.Repeat("x", 1<<20))
			s.Do("BF.RESERVE", "filter", "0.01", "10000000")
			for i := range 10_000 {
				s.Do("PFADD", "dense", strconv.Itoa(i))
				s.Do("PFADD", "sparse", strconv.Itoa(i%1000))
			}
			words := strings.Fields(line)
			args, varying := fsmtest.Args(words...), slices.Index(words, "?")
			for i := int64(0); b.Loop(); i++ {
				if varying >= 0 {
					args[varying] = strconv.AppendInt(args[varying][:0], i%(8<<20), 10)
				}
				s.DoBytes(args)
			}
		})
	}
}
