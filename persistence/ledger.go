package persistence

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

// A ledger is the file of votes and marks. They are few, small and rarely changed, so it is
// replaced whole, and one checksum covers all of it. An embedded database would answer a
// flipped bit with a missing key or its previous commit, and the replica would vote twice.
//
//	CRC-32C of the rest  count  (replica  term  voteTerm  candidate)...  count  (key  value)...
type ledger struct {
	folder  *Folder
	writing sync.Mutex
	current atomic.Pointer[page]
}

// A page is one version of the ledger. It is not changed once it is current.
type page struct {
	ballots map[uint64]ballot // By replica.
	marks   map[string]uint64
}

// readLedger changes nothing. A folder that has no log yet need have no ledger.
func (f *Folder) readLedger() (*ledger, error) {
	l, p := &ledger{folder: f}, &page{ballots: map[uint64]ballot{}, marks: map[string]uint64{}}
	l.current.Store(p)
	content, err := os.ReadFile(filepath.Join(f.path, votesName))
	if errors.Is(err, fs.ErrNotExist) {
		if exists(filepath.Join(f.path, journalName)) {
			return l, fmt.Errorf("%w: it holds a log but no %s", ErrDamaged, votesName)
		}
		return l, nil
	} else if err != nil {
		return l, err
	}
	r, err := unseal(content)
	if err != nil {
		return l, fmt.Errorf("%w: %s fails its checksum", ErrDamaged, votesName)
	}
	for range r.Count() {
		replica := r.Uint()
		p.ballots[replica] = ballot{term: r.Uint(), voteTerm: r.Uint(), candidate: r.Text()}
	}
	for range r.Count() {
		key := r.Text()
		p.marks[key] = r.Uint()
	}
	if r.Err() != nil {
		return l, fmt.Errorf("%w: %s is cut short", ErrDamaged, votesName)
	}
	return l, nil
}

// save makes the file if it is new, and makes durable what a killed process left in the folder.
func (l *ledger) save() error { return l.update(func(*page) {}) }

// update returns once the edit survives power loss.
func (l *ledger) update(edit func(*page)) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	current := l.current.Load()
	p := &page{ballots: maps.Clone(current.ballots), marks: maps.Clone(current.marks)}
	edit(p)
	w := codec.Writer{Buf: make([]byte, crc32.Size)}
	w.Len(len(p.ballots))
	for _, replica := range slices.Sorted(maps.Keys(p.ballots)) {
		b := p.ballots[replica]
		w.Uint(replica)
		w.Uint(b.term)
		w.Uint(b.voteTerm)
		w.Text(b.candidate)
	}
	w.Len(len(p.marks))
	for _, key := range slices.Sorted(maps.Keys(p.marks)) {
		w.Text(key)
		w.Uint(p.marks[key])
	}
	if err := l.folder.replaceFile(votesName, seal(w.Buf)); err != nil {
		return fmt.Errorf("%s: %w", votesName, err)
	}
	l.current.Store(p)
	return nil
}

// A mark is a number in the ledger that says what the other files must hold. Without it, a
// file that has gone missing, or lost its end, would look like one that was never written.
type mark struct {
	ledger *ledger
	key    string
}

// get returns zero until the mark is first set.
func (m mark) get() uint64 { return m.ledger.current.Load().marks[m.key] }

func (m mark) set(value uint64) error {
	if value == m.get() {
		return nil
	}
	return m.ledger.update(func(p *page) { p.marks[m.key] = value })
}
