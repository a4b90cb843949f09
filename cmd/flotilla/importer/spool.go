package importer

import (
	"fmt"
	"os"
	"sync"
)

// A spool is a queue of bytes in a file, which it uses as a ring. One goroutine writes, and
// never waits; another reads.
type spool struct {
	file  *os.File
	limit int64

	mu            sync.Mutex
	changed       sync.Cond
	start, length int64
	err           error
}

func newSpool(dir string, limit int64) (*spool, error) {
	file, err := os.CreateTemp(dir, "spool-")
	if err != nil {
		return nil, err
	}
	s := &spool{file: file, limit: limit}
	s.changed.L = &s.mu
	return s, os.Remove(file.Name())
}

func (s *spool) write(b []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Signal()
	if s.length+int64(len(b)) > s.limit {
		return fmt.Errorf("over %s of changes are waiting, as the source takes writes faster than the cluster does. "+
			"Raise --spool, or try at a quieter time", size(s.limit))
	}
	for len(b) > 0 {
		at := (s.start + s.length) % s.limit
		n, err := s.file.WriteAt(b[:min(int64(len(b)), s.limit-at)], at)
		if err != nil {
			return err
		}
		b, s.length = b[n:], s.length+int64(n)
	}
	return nil
}

// Read waits for bytes.
func (s *spool) Read(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.length == 0 && s.err == nil {
		s.changed.Wait()
	}
	if s.err != nil {
		return 0, s.err
	}
	n, err := s.file.ReadAt(b[:min(int64(len(b)), s.length, s.limit-s.start)], s.start)
	if s.start, s.length = (s.start+int64(n))%s.limit, s.length-int64(n); s.length == 0 {
		s.start = 0 // So the file grows only as far as the queue does.
	}
	return n, err
}

func (s *spool) empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.length == 0
}

// close drops what is queued, and makes Read return err.
func (s *spool) close(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	_ = s.file.Close() // Nothing in it is wanted.
	s.changed.Signal()
}
