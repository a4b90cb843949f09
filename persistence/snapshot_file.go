package persistence

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"syscall"

	"github.com/hashicorp/raft"

	"github.com/flotilla-kv/flotilla/failpoint"
)

// A snapshot's file is:
//
//	state  CRC-32C of the trailer  trailer in JSON  the length of those two, in four bytes
const (
	snapshotName    = "snapshot"
	lengthBytes     = 4
	maxTrailerBytes = 1 << 20
	// A snapshot is synced as it grows. The log's syncs would otherwise queue behind all of it.
	snapshotSyncBytes = 2 << 20
)

type trailer struct {
	raft.SnapshotMeta
	Checksum uint32 // The CRC-32C of the state.
}

// A snapshotWriter has no buffer, as machines write in large pieces.
type snapshotWriter struct {
	file    file
	trailer trailer
	synced  int64
}

func (w *snapshotWriter) Write(b []byte) (int, error) {
	if failpoint.Full() {
		return 0, syscall.ENOSPC
	}
	n, err := w.file.WriteAt(b, w.trailer.Size)
	w.trailer.Size += int64(n)
	w.trailer.Checksum = crc32.Update(w.trailer.Checksum, castagnoli, b[:n])
	if err == nil && w.trailer.Size-w.synced >= snapshotSyncBytes {
		w.synced, err = w.trailer.Size, w.file.Sync()
	}
	return n, err
}

func (w *snapshotWriter) writeTrailer() error {
	text, err := json.Marshal(w.trailer)
	if err != nil {
		return err
	}
	sealed := seal(append(make([]byte, crc32.Size), text...))
	_, err = w.file.WriteAt(binary.LittleEndian.AppendUint32(sealed, uint32(len(sealed))), w.trailer.Size)
	return err
}

// A snapshotFile reads a snapshot's state.
type snapshotFile struct {
	io.Reader
	file    *os.File
	trailer trailer
}

// openSnapshotFile checks the trailer, and leaves the state to verify.
func openSnapshotFile(path string) (*snapshotFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &snapshotFile{file: file}
	if err := f.readTrailer(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	f.Reader = f.state()
	return f, nil
}

func (f *snapshotFile) readTrailer() error {
	size, err := f.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	end := make([]byte, min(size, maxTrailerBytes))
	if _, err := f.file.ReadAt(end, size-int64(len(end))); err != nil {
		return err
	}
	if at := len(end) - lengthBytes; at > 0 {
		length := min(int(binary.LittleEndian.Uint32(end[at:])), at)
		r, err := unseal(end[at-length : at])
		if err == nil && json.Unmarshal(r.Rest(), &f.trailer) == nil && f.trailer.Size == size-int64(length+lengthBytes) {
			return nil
		}
	}
	return fmt.Errorf("%w: the end of %s fails its checksum", ErrDamaged, f.file.Name())
}

func (f *snapshotFile) state() io.Reader { return io.NewSectionReader(f.file, 0, f.trailer.Size) }

func (f *snapshotFile) verify() error {
	sum := crc32.New(castagnoli)
	if _, err := io.Copy(sum, f.state()); err != nil {
		return err
	}
	if sum.Sum32() != f.trailer.Checksum {
		return fmt.Errorf("%w: %s, the snapshot at index %d, fails its checksum", ErrDamaged, f.file.Name(), f.trailer.Index)
	}
	return nil
}

func (f *snapshotFile) Close() error { return f.file.Close() }
