//go:build !linux

package persistence

import "os"

func syncData(f *os.File) error { return f.Sync() }

func preallocate(f *os.File, size int64) error { return f.Truncate(size) }

func dropCache(*os.File) {}

func unseenBytes(*os.File) int64 { return 0 }
