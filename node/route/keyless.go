package route

import (
	"math/rand/v2"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/slots"
)

// Keyless returns the reply to a request that reaches no key: a malformed command whose keys
// cannot be found, or one for the whole of a node that leads nothing.
func Keyless(request fsm.Request) []byte {
	trial := fsm.Trial{Whole: true}
	trial.Run(request)
	return trial.Reply
}

// Try runs a request that names no key, and may have scripts, on this node. That has no effect
// until Accept, so the trial can be thrown away.
func (p *Pipeline) Try(request fsm.Request) *fsm.Trial {
	trial := &fsm.Trial{
		Now: time.Now().UnixMilli(), Seed: rand.Uint64(), ScriptLog: p.cluster.ScriptLog,
		Whole: p.cluster.Layout().RouteOf(0).Slots.Len() == slots.Count,
	}
	request.Wide = p.wide
	defer shard.AdmitScripts(request)()
	trial.Run(request)
	return trial
}

// Accept delivers what a trial published, and returns its outcome.
func (p *Pipeline) Accept(trial *fsm.Trial) *Outcome {
	if len(trial.Messages) > 0 {
		p.cluster.Publish(trial.Messages)
	}
	return &Outcome{Reply: trial.Reply, Denied: trial.Denied}
}
