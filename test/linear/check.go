package linear

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// The ways in which a history fails.
var (
	ErrNotLinearizable = errors.New("the history is not linearizable")
	ErrUndecided       = errors.New("the checker ran out of time")
)

var model = porcupine.Model{
	Init:              func() any { return register{} },
	Step:              func(state, op, _ any) (bool, any) { return state.(register).step(op.(*Op)) },
	DescribeOperation: func(op, _ any) string { return op.(*Op).String() },
	DescribeState:     func(state any) string { return strconv.Quote(state.(register).value) },
}

// A Failure is a key whose history is not shown to be linearizable.
type Failure struct {
	Key string
	Err error

	info porcupine.LinearizationInfo
}

func (f *Failure) Error() string { return fmt.Sprintf("key %s: %v", f.Key, f.Err) }

func (f *Failure) Unwrap() error { return f.Err }

// Draw saves a web page that shows the key's history, and how far it could be ordered.
func (f *Failure) Draw(path string) error { return porcupine.VisualizePath(model, f.info, path) }

// Check returns a *Failure unless the history of every key is found linearizable, each within
// timeoutPerKey.
func Check(history History, timeoutPerKey time.Duration) error {
	byKey := operations(history)
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		switch result, info := porcupine.CheckOperationsVerbose(model, byKey[key], timeoutPerKey); result {
		case porcupine.Illegal:
			return &Failure{Key: key, Err: ErrNotLinearizable, info: info}
		case porcupine.Unknown:
			return &Failure{Key: key, Err: ErrUndecided, info: info}
		}
	}
	return nil
}

// operations leaves out refused ops, so that any trace of one is a violation. A write of
// unknown fate returns after all else, where it is as good as never applied.
func operations(history History) map[string][]porcupine.Operation {
	var end time.Duration
	for i := range history {
		end = max(end, history[i].Return+1)
	}
	byKey := map[string][]porcupine.Operation{}
	for i := range history {
		op := &history[i]
		returned := op.Return
		switch {
		case op.Fate == harness.Refused, op.Fate == harness.Unknown && op.Kind == Get:
			continue
		case op.Fate == harness.Unknown:
			returned = end
		}
		byKey[op.Key] = append(byKey[op.Key], porcupine.Operation{ClientId: op.Client, Input: op, Call: int64(op.Call), Return: int64(returned)})
	}
	return byKey
}
