package commands_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
)

const (
	sketchHeader  = "HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80"
	sketchCorrupt = "-INVALIDOBJ Corrupted HLL object detected\r\n"
)

func TestPFCountAndFailedPFAddChangeNothing(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("PFADD", "intact", "a", "b", "c")
	s.Do("SET", "short", sketchHeader+"\x6f\xff")
	assert.Equal(t, ":1\r\n", s.Do("PFADD", "short", "c"), "this element lies in the registers that are there")
	s.Do("SET", "short", sketchHeader+"\x6f\xff")
	before := s.Do("MGET", "intact", "short")

	assert.Equal(t, ":3\r\n", s.Do("PFCOUNT", "intact"))
	assert.Equal(t, sketchCorrupt, s.Do("PFADD", "short", "c", "a", "b", "d", "e"))
	assert.Equal(t, sketchCorrupt, s.Do("PFMERGE", "intact", "short"))
	assert.Equal(t, before, s.Do("MGET", "intact", "short"))
}

func TestHyperLogLogCommandsStopAtTheirLimits(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("PFADD", "long", "a")
	s.Do("SETRANGE", "long", "500000000", "x")
	assert.Equal(t, sketchCorrupt, s.Do("PFADD", "long", "b"))

	// Repeats must not each pay for a scan of a long sparse sketch.
	s.Do("SET", "k", sketchHeader+strings.Repeat("\x00", 16384))
	assert.Equal(t, ":1\r\n", s.Do(append([]string{"PFADD", "k"}, slices.Repeat([]string{"a"}, 100_000)...)...))
	assert.Equal(t, "-"+string(commands.ErrBudget)+"\r\n", s.Do(append([]string{"PFCOUNT"}, slices.Repeat([]string{"k"}, 100_000)...)...))
}
