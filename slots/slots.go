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
	for _, b := range key {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^b]
	}
	return crc % Count
}

// crcTable is for CRC-16/XMODEM, which the Redis Cluster specification names.
var crcTable = func() (table [256]uint16) {
	const polynomial = 0x1021
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ (crc>>15)*polynomial
		}
		table[i] = crc
	}
	return table
}()
