package group

import (
	"encoding/binary"
	"io"
	"iter"

	"github.com/hashicorp/raft"

	"github.com/flotilla-kv/flotilla/persistence"
)

// History yields what a machine would be given to apply, if all a copy's log were committed.
func History(c *persistence.Copy) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for entry, err := range c.Entries() {
			if err != nil {
				yield(nil, err)
				return
			}
			applies := entry.Type == raft.LogCommand && len(entry.Data) > envelopeBytes && binary.LittleEndian.Uint64(entry.Data) == entry.Term
			if applies && !yield(entry.Data[envelopeBytes:], nil) {
				return
			}
		}
	}
}

// Refound makes empty storage that of a group's only voter. Its machine will restore what save
// writes, unless that is nil, and then apply the entries.
func Refound(storage *persistence.Replica, self Member, save func(io.Writer) error, entries [][]byte) error {
	const term = 1
	members := raft.Configuration{Servers: []raft.Server{{ID: self.id(), Address: raft.ServerAddress(self.id())}}}
	if err := storage.Votes.RaiseTerm(term); err != nil {
		return err
	}
	var log []*raft.Log
	if save == nil {
		log = append(log, &raft.Log{Index: 1, Term: term, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(members)})
	} else {
		sink, err := storage.Snapshots.Create(raft.SnapshotVersionMax, 1, term, members, 1, nil)
		if err != nil {
			return err
		}
		defer sink.Cancel() //nolint:errcheck // It does nothing after Close.
		if err := save(sink); err != nil {
			return err
		}
		if err := sink.Close(); err != nil {
			return err
		}
	}
	for i, data := range entries {
		entry := append(NewEntry(len(data)), data...)
		binary.LittleEndian.PutUint64(entry, term)
		log = append(log, &raft.Log{Index: uint64(i) + 2, Term: term, Data: entry})
	}
	return storage.Log.StoreLogs(log)
}
