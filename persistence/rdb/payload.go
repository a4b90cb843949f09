package rdb

import (
	"encoding/binary"
	"fmt"
	"math"
)

const footerBytes = 2 + 8

// seal makes a payload of the bytes of dst from start on.
func seal(dst []byte, start, version int) []byte {
	dst = binary.LittleEndian.AppendUint16(dst, uint16(version))
	return binary.LittleEndian.AppendUint64(dst, Checksum(0, dst[start:]))
}

// unseal checks a payload's footer, and returns what precedes it.
func unseal(payload []byte) (body []byte, version int, err error) {
	end := len(payload) - footerBytes
	if end < 0 {
		return nil, 0, ErrChecksum
	}
	if version = int(binary.LittleEndian.Uint16(payload[end:])); !knownVersion(version) {
		return nil, 0, fmt.Errorf("%w %d", ErrVersion, version)
	}
	if Checksum(0, payload[:end+2]) != binary.LittleEndian.Uint64(payload[end+2:]) {
		return nil, 0, ErrChecksum
	}
	return payload[:end], version, nil
}

// A Payload is what DUMP returns, once its footer has been checked.
type Payload struct {
	Form Form // Zero if the type is one that Parts refuses.

	body    []byte
	version int
}

// ParsePayload checks the footer of b. An error is ErrChecksum or ErrVersion.
func ParsePayload(b []byte) (p Payload, err error) {
	if p.body, p.version, err = unseal(b); len(p.body) > 0 {
		p.Form = forms[p.body[0]]
	}
	return p, err
}

// Parts passes the value to visit. Before it decompresses a string, it asks afford about its
// length. It stops at the first error of either, and returns that.
func (p Payload) Parts(afford func(bytes int) error, visit func(*Part) error) error {
	d := decoder{input: input{buf: p.body, afford: afford}, version: p.version}
	if d.decode(d.byte(), visit); d.pos < len(d.buf) {
		d.corrupt("bytes follow the value")
	}
	return d.err
}

// FunctionPayload returns what FUNCTION DUMP does for libraries with these sources.
func FunctionPayload(sources [][]byte) []byte {
	var payload []byte
	for _, source := range sources {
		payload = append(appendNumber(append(payload, opFunction), uint64(len(source))), source...)
	}
	return seal(payload, 0, Version)
}

// ParseFunctionPayload returns the sources in a payload of FUNCTION DUMP. It refuses to
// decompress more than maxBytes in all. An error for a bad footer is ErrChecksum or ErrVersion.
func ParseFunctionPayload(payload []byte, maxBytes int) (sources [][]byte, err error) {
	body, _, err := unseal(payload)
	if err != nil {
		return nil, err
	}
	in := input{buf: body, afford: func(n int) error {
		if maxBytes -= n; maxBytes < 0 {
			return fmt.Errorf("%w: the libraries are too large", ErrUnsupported)
		}
		return nil
	}}
	for in.err == nil && in.pos < len(body) {
		if in.byte() != opFunction {
			in.corrupt("a record is not a function library")
		}
		sources = append(sources, in.string(nil))
	}
	if in.err != nil {
		return nil, in.err
	}
	return sources, nil
}

func appendNumber(dst []byte, n uint64) []byte {
	switch {
	case n < length14:
		return append(dst, byte(n))
	case n < 1<<14:
		return append(dst, length14|byte(n>>8), byte(n))
	case n <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(dst, length32), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(dst, length64), n)
}
