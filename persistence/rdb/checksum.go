package rdb

import (
	"encoding/binary"
	"hash/crc64"
)

// jones is the polynomial of Redis's CRC-64, reflected.
const jones = 0x95ac9329ac4bc9b5

// crcTables take eight bytes a step. For this polynomial, hash/crc64 would build them in every call.
var crcTables = func() (tables [8]crc64.Table) {
	tables[0] = *crc64.MakeTable(jones)
	for i := 1; i < len(tables); i++ {
		for b, crc := range &tables[i-1] {
			tables[i][b] = tables[0][byte(crc)] ^ crc>>8
		}
	}
	return tables
}()

// Checksum continues Redis's CRC-64 over b. That of no bytes is zero.
func Checksum(crc uint64, b []byte) uint64 {
	t := &crcTables
	for ; len(b) >= 8; b = b[8:] {
		crc ^= binary.LittleEndian.Uint64(b)
		crc = t[7][byte(crc)] ^ t[6][byte(crc>>8)] ^ t[5][byte(crc>>16)] ^ t[4][byte(crc>>24)] ^
			t[3][byte(crc>>32)] ^ t[2][byte(crc>>40)] ^ t[1][byte(crc>>48)] ^ t[0][crc>>56]
	}
	for _, c := range b {
		crc = t[0][byte(crc)^c] ^ crc>>8
	}
	return crc
}
