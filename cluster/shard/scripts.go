package shard

import (
	"runtime"

	"github.com/flotilla-kv/flotilla/fsm"
)

// maxScannedQueues is the most keys with waiters that are searched for those in a script's slot.
const maxScannedQueues = 1024

// shipping keeps track of the scripts that the shard's log has carried, so that each text goes
// through it once. It belongs to the proposer. A forwarder ships nothing for good, so each
// of its frames counts the texts that it needs.
type shipping struct {
	fsm.Shipped
	term     uint64        // The term in which Shipped is true, or zero after a failed proposal.
	gathered fsm.ScriptSet // What the next entry will add.
}

// begin starts on an entry of a term.
func (sh *shipping) begin(term uint64) {
	if term != sh.term || sh.Full() {
		sh.StartOver()
	}
	sh.term = term
	sh.gathered.Clear()
}

// size returns how many bytes a request adds to the entry, with the texts that it needs.
func (sh *shipping) size(r *fsm.Request) int {
	size := r.Size()
	for i := range r.Cmds {
		if script := r.Cmds[i].Script; sh.Lacks(script) {
			size += sh.gathered.Add(script)
		}
	}
	return size
}

// wantedByScripts adds to counts the keys that scripts may write without naming them, given how
// many arguments the scripts of each slot have. A waiter that is left out goes in the next entry.
func (ws *waiters) wantedByScripts(counts map[fsm.WaitKey]int, bySlot map[uint16]int) {
	if len(bySlot) == 0 || len(ws.queues) > maxScannedQueues {
		return
	}
	for at, queue := range ws.queues {
		if n := bySlot[queue.Front().Value.(*Waiter).request.Slot]; n > 0 {
			counts[at] += n
		}
	}
}

// runningScripts has an item for each goroutine that runs scripts outside the log.
var runningScripts = make(chan struct{}, max(4, runtime.GOMAXPROCS(0)))

// AdmitScripts waits until requests may run outside the log, and returns what to call when they
// have. Few with scripts run at once, as each may take its whole budget of memory, and a shard
// applies nothing until all its readers have finished.
func AdmitScripts(requests ...fsm.Request) (done func()) {
	for i := range requests {
		for j := range requests[i].Cmds {
			if requests[i].Cmds[j].Spec.RunsScript() {
				runningScripts <- struct{}{}
				return func() { <-runningScripts }
			}
		}
	}
	return func() {}
}
