// Package mutants holds bugs that the chaos suite must catch. Each is a change to one file that
// `go build -overlay` makes, so none is ever in the program's source.
package mutants

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A Mutant replaces the one place where Old stands in File with New.
type Mutant struct {
	Name           string
	File, Old, New string
	// Faults are those that bring the bug out.
	Faults string
}

// All lists the mutants.
var All = []Mutant{
	{
		// A sync that only did nothing would be noticed as damage, and no client would be served.
		Name: "no-fsync", Faults: "power-cut-all", File: "node/settings/settings.go",
		Old: "changed.Fsync = FsyncAlways",
		New: "changed.Fsync = FsyncNever",
	},
	{
		// The leader answers from a copy of its state, and only then proposes the entry.
		Name: "reply-before-commit", Faults: "partition", File: "cluster/shard/propose.go",
		Old: "s.inFlight = p\n",
		New: `if p.step == nil {
			s.stateMu.Lock()
			ahead := s.state.Clone()
			s.stateMu.Unlock()
			outcome, _ := new(fsm.Applier).Apply(ahead, entry.Buf[len(group.NewEntry(0)):], true)
			s.complete(p, s.index.Load(), &outcome)
			p = &proposal{}
		}
		s.inFlight = p
		`,
	},
	{
		Name: "read-without-quorum", Faults: "partition,mute", File: "cluster/group/confirm.go",
		Old: "c.term, _, _, c.err = g.askTerms(false)",
		New: "if c.term = g.readyTerm.Load(); !g.leads(c.term) { c.err = ErrNotLeader }",
	},
	{
		Name: "expiry-by-local-clock", Faults: "clock", File: "cluster/group/confirm.go",
		Old: "append(clocks, answer.clock)",
		New: "append(clocks, wallClock())",
	},
	{
		Name: "handover-without-freeze", Faults: "reshard,delay", File: "fsm/move.go",
		Old: "return s.move.Phase == Freezing &&",
		New: "return false &&",
	},
	{
		Name: "unknown-as-not-applied", Faults: "deaf", File: "cluster/shard/propose.go",
		Old: "s.fail(p, fsm.Unknown)",
		New: "s.fail(p, fsm.NotLeader)",
	},
}

// Overlay writes what `go build -overlay` needs into dir, and returns the path to give it.
func (m Mutant) Overlay(moduleRoot, dir string) (string, error) {
	original := filepath.Join(moduleRoot, m.File)
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), m.Old); n != 1 {
		return "", fmt.Errorf("the mutant %s needs %q once in %s, but it is there %d times", m.Name, m.Old, m.File, n)
	}
	changed, overlay := filepath.Join(dir, m.Name+".go"), filepath.Join(dir, m.Name+".json")
	index, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: changed}})
	return overlay, errors.Join(err,
		os.WriteFile(changed, []byte(strings.Replace(string(source), m.Old, m.New, 1)), 0o600),
		os.WriteFile(overlay, index, 0o600))
}
