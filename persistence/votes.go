package persistence

import (
	"errors"
	"fmt"
	"sync"
)

// errNoVote has the text by which Raft knows it.
var errNoVote = errors.New("not found")

// The keys that hashicorp/raft stores its state under.
const (
	keyCurrentTerm   = "CurrentTerm"
	keyVoteTerm      = "LastVoteTerm"
	keyVoteCandidate = "LastVoteCand"
)

// Votes holds a replica's term and vote, as one record in the node's ledger.
//
// Raft stores a vote in two calls, the term and then the candidate. A crash between them
// would pair the new term with the old candidate, who could then claim a second vote. So
// the first call only takes note, and the second writes both.
type Votes struct {
	store   *Store
	replica uint64

	mu          sync.Mutex
	stored      ballot
	pendingTerm uint64
}

type ballot struct {
	term, voteTerm uint64
	candidate      string
}

func openVotes(store *Store, replica uint64) *Votes {
	return &Votes{store: store, replica: replica, stored: store.ledger.current.Load().ballots[replica]}
}

func (v *Votes) save(b ballot) error {
	if b == v.stored {
		return nil
	}
	if err := v.store.Sync(); err != nil {
		return err
	}
	if err := v.store.ledger.update(func(p *page) { p.ballots[v.replica] = b }); err != nil {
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
		return nil, errNoVote
	}
	return []byte(v.stored.candidate), nil
}

func unknownKey(key []byte) error { return fmt.Errorf("raft used the unknown key %q", key) }
