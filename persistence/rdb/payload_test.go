package rdb

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChecksumIsRedisCRC64(t *testing.T) {
	const check = uint64(0xe9c6d914c4b8d9ca)
	assert.Equal(t, check, Checksum(0, []byte("123456789")))
	assert.Equal(t, check, Checksum(Checksum(0, []byte("1234")), []byte("56789")))
}

func TestFunctionPayloadKeepsItsSources(t *testing.T) {
	sources := [][]byte{[]byte("#!lua name=a"), bytes.Repeat([]byte("b"), 100_000)}
	payload := FunctionPayload(sources)
	got, err := ParseFunctionPayload(payload, 0)
	require.NoError(t, err)
	assert.Equal(t, sources, got)

	payload[5]++
	_, err = ParseFunctionPayload(payload, 0)
	assert.ErrorIs(t, err, ErrChecksum)
}

func TestFunctionPayloadIsDecompressedUpToALimit(t *testing.T) {
	payload := seal([]byte{opFunction, stringLZF, 6, 21, 1, 'a', 'b', 7 << 5, 10, 1}, 0, Version)
	got, err := ParseFunctionPayload(payload, 21)
	require.NoError(t, err)
	assert.Equal(t, [][]byte{[]byte("ababababababababababa")}, got)
	_, err = ParseFunctionPayload(payload, 20)
	assert.ErrorIs(t, err, ErrUnsupported)
}
