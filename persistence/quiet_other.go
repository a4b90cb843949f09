//go:build !linux

package persistence

import "os"

func writeQuietly(*os.File, []byte, int64) bool { return false }

type syncQueue struct{}

func newSyncQueue() *syncQueue { return nil }

func (*syncQueue) sync(f *os.File) error { return syncData(f) }
func (*syncQueue) close() error          { return nil }
