// Package rdb reads and writes Redis's serialization: RDB files, and the payloads of DUMP
// and FUNCTION DUMP. It knows nothing of how Flotilla stores values.
//
//	file    = magic  version  record...  0xff  checksum
//	record  = opcode  operands  |  type  string(key)  value
//	payload = type  value  version  checksum
//
// All that it reads is taken to come from outside. It allocates only as bytes arrive, and
// checks every nested encoding.
package rdb

import (
	"errors"
	"fmt"
)

const (
	// Version is the version that this package writes: that of Redis 7.4.
	Version = 12
	// MaxStringBytes is the length of the longest key, string or element.
	MaxStringBytes = 512 << 20

	newestRedisVersion = 14 // Redis 8.8.
	valkeyVersion      = 80 // Valkey 9. Before it, Valkey wrote Redis's version 11.
)

// The causes that an Error wraps, unless it is the source's own.
var (
	ErrTruncated   = errors.New("the data ends too soon")
	ErrChecksum    = errors.New("the checksum does not match")
	ErrVersion     = errors.New("unknown RDB version")
	ErrCorrupt     = errors.New("corrupt data")
	ErrUnsupported = errors.New("unsupported data")
)

// An Error says why and where reading failed.
type Error struct {
	Cause  error
	Key    []byte // The key that was being read, or nil.
	Offset int64  // From the first byte of the RDB.
}

func (e *Error) Error() string {
	if e.Key == nil {
		return fmt.Sprintf("%v, at offset %d", e.Cause, e.Offset)
	}
	return fmt.Sprintf("%v, in key %.200q at offset %d", e.Cause, e.Key, e.Offset)
}

func (e *Error) Unwrap() error { return e.Cause }

func knownVersion(version int) bool { return version <= newestRedisVersion || version == valkeyVersion }

// The records that are not keys.
const (
	opKeyMeta       = 243 // In Valkey's files, a slot import that is under way.
	opSlotInfo      = 244
	opFunction      = 245
	opFunctionDraft = 246 // Only release candidates of Redis 7.0 wrote it.
	opModuleAux     = 247
	opIdle          = 248
	opFreq          = 249
	opAux           = 250
	opResizeDB      = 251
	opExpireMs      = 252
	opExpireSeconds = 253
	opSelectDB      = 254
	opEOF           = 255
)

// The first byte of a length. Below length14 it is the length itself.
const (
	length14 = 0x40
	length32 = 0x80
	length64 = 0x81

	// These stand where a string's length would.
	stringInt8  = 0xc0
	stringInt16 = 0xc1
	stringInt32 = 0xc2
	stringLZF   = 0xc3
)
