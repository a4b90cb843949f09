package compat

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/workload"
)

const (
	maxHistoryShown = 12
	maxLineBytes    = 400
)

// An Exchange is a step and Redis's reply to it.
type Exchange struct {
	workload.Step
	Reply resp.Value
}

// Ask runs the steps on a server, to learn what is expected of another.
func Ask(oracle Target, steps []workload.Step) ([]Exchange, error) {
	replies, err := oracle.Run(steps)
	if err != nil {
		return nil, err
	}
	exchanges := make([]Exchange, len(steps))
	for i := range steps {
		exchanges[i] = Exchange{steps[i], replies[i]}
	}
	return exchanges, nil
}

// A Checker holds a target to Redis's replies.
type Checker struct {
	Target Target

	history []Exchange // Since the last successful FLUSHALL.
}

// Check runs the exchanges' steps, and describes the first reply that breaks its rule.
func (c *Checker) Check(exchanges []Exchange) error {
	steps := make([]workload.Step, len(exchanges))
	for i, e := range exchanges {
		steps[i] = e.Step
	}
	got, err := c.Target.Run(steps)
	if err != nil {
		return err
	}
	for i, e := range exchanges {
		replies := workload.Replies{Want: e.Reply, Got: got[i]}
		if i > 0 {
			replies.Probe = exchanges[i-1].Reply
		}
		if !replies.Agree(e.Command) {
			return c.describe(e, got[i])
		}
		if e.Command.Is(0, "FLUSHALL") && e.Reply.Type != '-' {
			c.history = nil
		}
		c.history = append(c.history, e)
	}
	return nil
}

func (c *Checker) describe(e Exchange, got resp.Value) error {
	keys := e.Command.Keys()
	isKey := func(arg string) bool {
		return slices.ContainsFunc(keys, func(key []byte) bool { return string(key) == arg })
	}
	var lines []string
	for _, past := range slices.Backward(c.history) {
		if len(lines) < maxHistoryShown && past.Reply.Type != '-' && slices.ContainsFunc(past.Command, isKey) {
			lines = append(lines, fmt.Sprintf("  db %d: %s -> %s\n", past.DB, brief(past.Command), brief(replyWords(past.Reply.Raw))))
		}
	}
	slices.Reverse(lines)
	want, have := replyWords(e.Reply.Raw), replyWords(got.Raw)
	if len(e.Reply.Raw) > maxLineBytes/2 {
		want, have = fromDifference(want, have)
	}
	return fmt.Errorf("replies differ in db %d, RESP%d\n  command: %s\n  Redis:   %s\n  got:     %s\nearlier, on the same keys:\n%s",
		e.DB, e.Proto, brief(e.Command), brief(want), brief(have), strings.Join(lines, ""))
}

// fromDifference drops most of what two long replies have in common at their start.
func fromDifference(a, b workload.Command) (_, _ workload.Command) {
	const context = 4
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	if same <= context {
		return a, b
	}
	gap := workload.Command{fmt.Sprintf("(%d-lines-alike)", same-context)}
	return slices.Concat(gap, a[same-context:]), slices.Concat(gap, b[same-context:])
}

// replyWords returns the lines of an encoded reply, which print well as a command's words do.
func replyWords(raw []byte) workload.Command {
	return strings.Split(string(bytes.TrimSuffix(raw, []byte("\r\n"))), "\r\n")
}

func brief(c workload.Command) string {
	line := c.String()
	if len(line) > maxLineBytes {
		return fmt.Sprintf("%s... (%d words)", line[:maxLineBytes], len(c))
	}
	return line
}

// DumpSteps asks a server which keys it has, and returns the steps that show them all.
func DumpSteps(server Target, stream *workload.Stream) ([]workload.Step, error) {
	var listings, types []workload.Step
	for db := range workload.Databases {
		session := workload.Session{DB: db, Proto: resp.RESP2}
		listings = append(listings, workload.Step{Session: session, Command: workload.Command{"KEYS", "*"}})
	}
	listed, err := Ask(server, listings)
	if err != nil {
		return nil, err
	}
	for _, e := range listed {
		slices.SortFunc(e.Reply.Items, func(a, b resp.Value) int { return bytes.Compare(a.Text, b.Text) })
		for _, key := range e.Reply.Items {
			types = append(types, workload.Step{Session: e.Session, Command: workload.Command{"TYPE", string(key.Text)}})
		}
	}
	typed, err := Ask(server, types)
	steps := listings
	for _, e := range typed {
		steps = append(steps, stream.DumpSteps(e.Session, e.Command[1], string(e.Reply.Text))...)
	}
	return steps, err
}
