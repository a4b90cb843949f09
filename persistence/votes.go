package persistence

import (
	"errors"
	"fmt"
	"hash/crc32"
	"sync"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

// The keys that hashicorp/raft stores its state under.
const (
	keyCurrentTerm   = "CurrentTerm"
	keyVoteTerm      = "LastVoteTerm"
	keyVoteCandidate = "LastVoteCand"
)

// Votes holds a replica's term and vote, as one record in the node's Bolt file.
//
// Raft stores a vote in two calls, the term and then the candidate. A crash between them
// would pair the new term with the old candidate, who could then claim a second vote. So
// the first call only takes note, and the second writes both.
type Votes struct {
	store *Store
	key   []byte

	mu          sync.Mutex
	stored      ballot
	pendingTerm uint64
}

type ballot struct {
	term, voteTerm uint64
	candidate      string
}

func openVotes(store *Store, replica uint64) (*Votes, error) {
	v := &Votes{store: store, key: fmt.Appendf(nil, "replica/%d", replica)}
	record, err := store.bolt.Get(v.key)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return v, nil
	} else if err != nil {
		return nil, err
	}
	r, err := unseal(record)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", votesName, err)
	}
	v.stored = ballot{term: r.Uint(), voteTerm: r.Uint(), candidate: r.Text()}
	return v, r.Err()
}

func (v *Votes) save(b ballot) error {
	if b == v.stored {
		return nil
	}
	w := codec.Writer{Buf: make([]byte, crc32.Size)}
	w.Uint(b.term)
	w.Uint(b.voteTerm)
	w.Text(b.candidate)
	if err := v.store.bolt.Set(v.key, seal(w.Buf)); err != nil {
		return v.store.check(fmt.Errorf("storing a vote: %w", err))
	}
	v.stored = b
	return nil
}

// RaiseTerm makes the current term at least term.
func (v *Votes) RaiseTerm(term uint64) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	raised := v.stored
	raised.term = max(raised.term, term)
	return v.save(raised)
}

func (v *Votes) SetUint64(key []byte, n uint64) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch string(key) {
	case keyCurrentTerm:
		return v.save(ballot{term: n, voteTerm: v.stored.voteTerm, candidate: v.stored.candidate})
	case keyVoteTerm:
		v.pendingTerm = n
		return nil
	}
	return unknownKey(key)
}

func (v *Votes) Set(key, candidate []byte) error {
	if string(key) != keyVoteCandidate {
		return unknownKey(key)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.save(ballot{term: v.stored.term, voteTerm: v.pendingTerm, candidate: string(candidate)})
}

func (v *Votes) GetUint64(key []byte) (uint64, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch string(key) {
	case keyCurrentTerm:
		return v.stored.term, nil
	case keyVoteTerm:
		return v.stored.voteTerm, nil
	}
	return 0, unknownKey(key)
}

func (v *Votes) Get(key []byte) ([]byte, error) {
	if string(key) != keyVoteCandidate {
		return nil, unknownKey(key)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.stored.candidate == "" {
		return nil, raftboltdb.ErrKeyNotFound
	}
	return []byte(v.stored.candidate), nil
}

func unknownKey(key []byte) error { return fmt.Errorf("raft used the unknown key %q", key) }
