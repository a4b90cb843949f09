package compat

import (
	"fmt"
	"testing"

	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/workload"
)

// A Local is a Target that is a state machine in this process.
type Local struct {
	store *fsmtest.Store
	nowMs func() int64
	t     testing.TB
}

// NewLocal returns an empty state machine that reads the time from nowMs.
func NewLocal(t testing.TB, nowMs func() int64) *Local {
	return &Local{store: fsmtest.New(t), nowMs: nowMs, t: t}
}

// Run runs the steps one by one. A handler's panic ends the test.
func (l *Local) Run(steps []workload.Step) ([]resp.Value, error) {
	l.store.Now = l.nowMs()
	replies := make([]resp.Value, len(steps))
	for i, step := range steps {
		raw := l.run(step)
		reply, err := resp.Decode(raw)
		if err != nil || len(reply.Raw) != len(raw) {
			return nil, fmt.Errorf("%s did not write exactly one reply: %s", brief(step.Command), brief(replyWords(raw)))
		}
		replies[i] = outsideMulti(step.Command, reply)
	}
	return replies, nil
}

func (l *Local) run(step workload.Step) (reply []byte) {
	defer func() {
		if reply == nil {
			l.t.Logf("no reply to %s", brief(step.Command))
		}
	}()
	l.store.DB, l.store.Proto = uint8(step.DB), step.Proto
	args := step.Command.Bytes()
	if request, err := l.store.Request(args); err == nil && step.Command.CanBlock() {
		request.Transaction = true
		return l.store.Run(request).Reply
	}
	return l.store.DoBytes(args)
}
