// Package slots maps keys to Redis Cluster's hash slots, and describes sets of slots.
package slots

import "bytes"

// Count is the number of hash slots.
const Count = 16384

// Of returns the slot of key. Only the hash tag counts if there is one: the bytes
// between the first '{' and the next '}', unless there are none between them.
func Of(key []byte) uint16 {
	if open := bytes.IndexByte(key, '{'); open >= 0 {
		if length := bytes.IndexByte(key[open+1:], '}'); length > 0 {
			key = key[open+1 : open+1+length]
		}
	}
	var crc uint16
	for ; len(key) >= 4; key = key[4:] { // Four lookups that do not wait for each other.
		crc = crcTables[3][byte(crc>>8)^key[0]] ^ crcTables[2][byte(crc)^key[1]] ^ crcTables[1][key[2]] ^ crcTables[0][key[3]]
	}
	for _, b := range key {
		crc = crc<<8 ^ crcTables[0][byte(crc>>8)^b]
	}
	return crc % Count
}

// crcTables are for CRC-16/XMODEM, which the Redis Cluster specification names. Table n has the
// checksum of each byte followed by n zeros.
var crcTables = func() (tables [4][256]uint16) {
	const polynomial = 0x1021
	for b := range 256 {
		crc := uint16(b) << 8
		for n := range tables {
			for range 8 {
				crc = crc<<1 ^ (crc>>15)*polynomial
			}
			tables[n][b] = crc
		}
	}
	return tables
}()
