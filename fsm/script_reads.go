package fsm

import (
	"bytes"

	"github.com/flotilla-kv/flotilla/fsm/spec"
)

// Undeclared lists up to maxUndeclaredBytes of keys, each of which counts undeclaredOverhead too.
const (
	maxUndeclaredBytes = 64 << 10
	undeclaredOverhead = 32
)

// Undeclared has the keys that a Tracked request's scripts have read without declaring them.
type Undeclared struct {
	Keys    [][]byte
	TooMany bool // There were more than are listed.

	size int
}

// noteReads adds the keys of a command to the request's Undeclared, if they belong there.
func (h *scriptHost) noteReads(command *spec.Command, args [][]byte) {
	if !h.request.Tracked || !command.Has(spec.ReadOnly) {
		return
	}
	if h.noted == nil {
		h.noted = map[string]bool{}
		for _, key := range h.invocation.Keys {
			h.noted[string(key)] = true
		}
	}
	for _, key := range command.AppendKeys(h.keys[:0], args) {
		if h.noted[string(key)] {
			continue
		} else if h.x.undeclared == nil {
			h.x.undeclared = &Undeclared{}
		}
		u := h.x.undeclared
		if u.size += len(key) + undeclaredOverhead; u.size > maxUndeclaredBytes {
			u.TooMany = true
			return
		}
		h.noted[string(key)], u.Keys = true, append(u.Keys, bytes.Clone(key))
	}
}
