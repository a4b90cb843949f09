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

	model porcupine.Model
	info  porcupine.LinearizationInfo
}

func (f *Failure) Error() string { return fmt.Sprintf("key %s: %v", f.Key, f.Err) }

func (f *Failure) Unwrap() error { return f.Err }

// Draw saves a web page that shows the key's history, and how far it could be ordered.
func (f *Failure) Draw(path string) error { return porcupine.VisualizePath(f.model, f.info, path) }

// Check returns a *Failure unless the history of every key is found linearizable, each within
// timeoutPerKey.
func Check(history History, timeoutPerKey time.Duration) error {
	return CheckModel(model, operations(history), timeoutPerKey)
}

// CheckModel is Check for any model. Each history in byKey is that of a separate object.
func CheckModel(model porcupine.Model, byKey map[string][]porcupine.Operation, timeoutPerKey time.Duration) error {
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		switch result, info := porcupine.CheckOperationsVerbose(model, byKey[key], timeoutPerKey); result {
		case porcupine.Illegal:
			return &Failure{Key: key, Err: ErrNotLinearizable, model: model, info: info}
		case porcupine.Unknown:
			return &Failure{Key: key, Err: ErrUndecided, model: model, info: info}
		}
	}
	return nil
}

func operations(history History) map[string][]porcupine.Operation {
	tries := make([]Try, len(history))
	for i := range history {
		op := &history[i]
		tries[i] = Try{Key: op.Key, Client: op.Client, Call: op.Call, Return: op.Return, Fate: op.Fate, ReadOnly: op.Kind == Get, Input: op}
	}
	return Operations(tries)
}

// A Try is what any model needs to know of an operation.
type Try struct {
	Key          string
	Client       int
	Call, Return time.Duration
	Fate         harness.Fate
	ReadOnly     bool
	Input        any // What the model's Step is given.
}

// Operations leaves out refused tries, so that any trace of one is a violation. A write of
// unknown fate returns after all else, where it is as good as never applied.
func Operations(tries []Try) map[string][]porcupine.Operation {
	var end time.Duration
	for _, try := range tries {
		end = max(end, try.Return+1)
	}
	byKey := map[string][]porcupine.Operation{}
	for _, try := range tries {
		switch {
		case try.Fate == harness.Refused, try.Fate == harness.Unknown && try.ReadOnly:
			continue
		case try.Fate == harness.Unknown:
			try.Return = end
		}
		byKey[try.Key] = append(byKey[try.Key], porcupine.Operation{ClientId: try.Client, Input: try.Input, Call: int64(try.Call), Return: int64(try.Return)})
	}
	return byKey
}
