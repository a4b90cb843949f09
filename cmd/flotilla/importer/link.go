package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	ackInterval = 250 * time.Millisecond
	// A snapshot whose length is not known beforehand starts and ends with a random mark.
	markBytes = 40
)

// errCopyAgain means that the changes that follow a snapshot cannot be taken any further.
var errCopyAgain = errors.New("a new copy is needed")

// A link is one snapshot of a master, and the changes that follow it, over however many connections.
type link struct {
	*Import
	source   *source
	share    string
	slots    slots.Ranges
	snapshot input
	conn     *conn // The first.

	spool     *spool
	stop      func()
	applied   atomic.Int64
	connected atomic.Bool

	mu       sync.Mutex
	history  string // The replication ID that offsets belong to.
	received int64
	fetched  int64 // The latest offset at which a key was read from the master.
}

// psync asks for the changes after an offset, and returns the words of the answer.
func (l *link) psync(ctx context.Context, history string, next int64) (*conn, []string, error) {
	addr := l.source.addrOf(l.share)
	c, err := l.source.dial(ctx, addr)
	if err != nil {
		return nil, nil, err
	}
	var line string
	if _, err = c.do("REPLCONF", "capa", "eof", "capa", "psync2"); err == nil {
		err = c.send("PSYNC", history, strconv.FormatInt(next, 10))
	}
	if err == nil {
		line, err = c.line()
	}
	if err != nil {
		c.close()
		return nil, nil, fmt.Errorf("replicating %s: %w", addr, err)
	}
	return c, strings.Fields(line), nil
}

// line returns the next line but for the blank ones that keep a link alive.
func (c *conn) line() (string, error) {
	for {
		raw, err := c.in.ReadSlice('\n')
		switch line := strings.TrimSpace(string(raw)); {
		case err != nil:
			return "", err
		case strings.HasPrefix(line, "-"):
			return "", resp.Error(line[1:])
		case line != "":
			return line, nil
		}
	}
}

// openLink saves a snapshot of the master that has a share. The link must be closed.
func (im *Import) openLink(ctx context.Context, s *source, share string) (l *link, err error) {
	ctx, cancel := context.WithCancel(ctx)
	l = &link{Import: im, source: s, share: share, stop: cancel}
	if l.slots, err = slots.Parse(share); err == nil {
		err = l.receiveSnapshot(ctx)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *link) close() {
	l.stop()
	_ = os.Remove(l.snapshot.path) // It may have gone already, and its folder will.
}

func (l *link) receiveSnapshot(ctx context.Context) error {
	c, answer, err := l.psync(ctx, "?", -1)
	if err != nil {
		return err
	}
	if len(answer) != 3 || answer[0] != "+FULLRESYNC" {
		return fmt.Errorf("the source answered PSYNC with %.100q", answer)
	}
	l.conn, l.history = c, answer[1]
	if l.received, err = strconv.ParseInt(answer[2], 10, 64); err != nil {
		return err
	}
	l.applied.Store(l.received)
	file, err := os.CreateTemp(l.dir, "snapshot-")
	if err != nil {
		return err
	}
	l.snapshot = input{name: "the snapshot of " + l.source.addrOf(l.share), path: file.Name(), only: l.slots.Set()}
	if err = errors.Join(l.download(file), file.Close()); err != nil {
		return fmt.Errorf("receiving %s: %w", l.snapshot.name, err)
	}
	return nil
}

func (l *link) download(file *os.File) error {
	header, err := l.conn.line()
	if err != nil {
		return err
	}
	src := readerFunc(func(b []byte) (int, error) {
		n, err := l.conn.in.Read(b)
		l.bytes.Add(int64(n))
		return n, err
	})
	mark, marked := strings.CutPrefix(header, "$EOF:")
	if !marked {
		length, err := strconv.ParseInt(strings.TrimPrefix(header, "$"), 10, 64)
		if err == nil {
			_, err = io.CopyN(file, src, length)
		}
		return err
	}
	// Nothing follows the mark until it has been acknowledged.
	buf := make([]byte, 0, bufferBytes)
	for !bytes.Equal(buf, []byte(mark)) {
		n, err := src.Read(buf[len(buf):cap(buf)])
		if err != nil {
			return err
		}
		buf = buf[:len(buf)+n]
		body := max(len(buf)-markBytes, 0)
		if _, err := file.Write(buf[:body]); err != nil {
			return err
		}
		buf = buf[:copy(buf, buf[body:])]
	}
	return nil
}

// startSpooling takes the master's changes as fast as they come, so that they do not pile up in
// its memory, until the link is closed. The spool's reader learns why that ended.
func (l *link) startSpooling(ctx context.Context) (err error) {
	if l.spool, err = newSpool(l.dir, l.SpoolBytes); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	hangUp := l.stop
	var running sync.WaitGroup
	l.stop = func() { cancel(); hangUp(); running.Wait() }
	running.Go(func() {
		var err error
		for c := l.conn; err == nil; {
			if err = l.receive(ctx, c); err == nil {
				c, err = l.resume(ctx)
			}
		}
		l.spool.close(err)
	})
	return nil
}

// receive spools until the connection breaks, which is no error.
func (l *link) receive(ctx context.Context, c *conn) error {
	var acknowledging sync.WaitGroup
	defer acknowledging.Wait()
	defer c.close()
	defer l.connected.Store(false)
	l.connected.Store(true)
	acknowledging.Go(func() {
		for c.send("REPLCONF", "ACK", strconv.FormatInt(l.applied.Load(), 10)) == nil && pause(ctx, ackInterval) == nil {
			continue
		}
	})
	for buf := make([]byte, bufferBytes); ; {
		n, broken := c.in.Read(buf)
		if err := l.spool.write(buf[:n]); err != nil {
			return err
		}
		l.mu.Lock()
		l.received += int64(n)
		l.mu.Unlock()
		if broken != nil {
			if ctx.Err() == nil {
				l.notify("The link for slots %s broke: %v", l.share, broken)
			}
			return ctx.Err()
		}
	}
}

// resume connects again, to the same master or its successor, for as long as that takes.
func (l *link) resume(ctx context.Context) (*conn, error) {
	for {
		history, received := l.position()
		c, answer, err := l.psync(ctx, history, received+1)
		if passing(err) {
			if err := pause(ctx, watchInterval); err != nil {
				return nil, err
			}
			continue
		}
		if err != nil {
			return nil, err
		}
		if answer[0] != "+CONTINUE" || (len(answer) > 1 && !l.adopt(answer[1])) {
			c.close()
			return nil, fmt.Errorf("%w: the source no longer has the changes that were missed", errCopyAgain)
		}
		l.notify("Resumed slots %s at offset %d", l.share, received)
		return c, nil
	}
}

// adopt goes on in a history that is the same as the link's up to what has been received.
// It refuses if a key was fetched after that, as the new master may never have had its value.
func (l *link) adopt(history string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if history != l.history && l.fetched > l.received {
		return false
	}
	l.history = history
	return true
}

// noteFetch reports whether an offset is in the link's history.
func (l *link) noteFetch(history string, offset int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if history == l.history {
		l.fetched = max(l.fetched, offset)
	}
	return history == l.history
}

func (l *link) position() (history string, received int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.history, l.received
}
