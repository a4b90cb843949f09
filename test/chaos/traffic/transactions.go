package traffic

import (
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/chaos/check"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/linear"
)

const (
	maxSteps    = 4
	maxTransfer = 20
)

func member(group string, key int) string { return group + "/" + strconv.Itoa(key) }

func readsOfAll() []check.Step {
	steps := make([]check.Step, check.GroupKeys)
	for key := range steps {
		steps[key] = check.Step{Kind: check.Read, Key: key}
	}
	return steps
}

// complete reports whether r is an answer with an item for each of n commands or keys.
func (c *client) complete(key string, r harness.Result, n int) bool {
	if r.Fate != harness.Answered {
		return false
	}
	whole := len(r.Reply.Items) == n
	for _, item := range r.Reply.Items {
		whole = whole && item.Type != '-'
	}
	if !whole {
		c.surprise(key, r)
	}
	return whole
}

// lists is the workload of transactions that append to lists and read them.
type lists struct{ groups linear.Keys }

func (w *lists) join(c *client) func(tag string) {
	return func(tag string) {
		steps := make([]check.Step, 1+c.random.IntN(maxSteps))
		for i := range steps {
			steps[i] = check.Step{Kind: check.Read, Key: c.random.IntN(check.GroupKeys)}
			if !c.readOnly && c.coin() {
				steps[i].Kind, steps[i].Value = check.Append, c.unique()+" "
			}
		}
		w.transact(c, w.groups.Current(tag+"lists"), check.Txn{Steps: steps})
	}
}

func (w *lists) audit(c *client) error {
	return readEach(&w.groups, func(group string) harness.Result {
		return w.transact(c, group, check.Txn{Steps: readsOfAll(), Last: true})
	})
}

func (w *lists) transact(c *client, group string, txn check.Txn) (r harness.Result) {
	commands := make([][]string, len(txn.Steps))
	for i, s := range txn.Steps {
		if commands[i] = []string{"LRANGE", member(group, s.Key), "0", "-1"}; s.Kind == check.Append {
			commands[i] = []string{"RPUSH", member(group, s.Key), s.Value}
		}
	}
	txn.Attempt, r = c.attempt(&w.groups, group, func() harness.Result { return c.Transact(group, commands...) })
	if c.complete(group, r, len(commands)) {
		for i, reply := range r.Reply.Items {
			if s := &txn.Steps[i]; s.Kind == check.Append {
				s.Length = int(reply.Int())
			} else {
				s.Value = strings.Join(texts(reply), "")
			}
		}
	}
	record(c, &c.history.Lists, txn)
	return r
}

func texts(array resp.Value) []string {
	items := make([]string, len(array.Items))
	for i, item := range array.Items {
		items[i] = string(item.Text)
	}
	return items
}

// bank is the workload of transfers between accounts, guarded by WATCH.
type bank struct{ groups linear.Keys }

func (w *bank) join(c *client) func(tag string) {
	return func(tag string) {
		if group := w.groups.Current(tag + "bank"); c.readOnly {
			w.readAll(c, group)
		} else {
			w.transfer(c, group)
		}
	}
}

func (w *bank) audit(c *client) error {
	return readEach(&w.groups, func(group string) harness.Result { return w.readAll(c, group) })
}

func (w *bank) readAll(c *client, group string) harness.Result {
	return w.read(c, group, readsOfAll(), func(keys ...string) harness.Result {
		return c.Try(group, append([]string{"MGET"}, keys...))[0]
	})
}

// read fills in the values of steps.
func (w *bank) read(c *client, group string, steps []check.Step, get func(keys ...string) harness.Result) harness.Result {
	keys := make([]string, len(steps))
	for i, s := range steps {
		keys[i] = member(group, s.Key)
	}
	attempt, r := c.attempt(&w.groups, group, func() harness.Result { return get(keys...) })
	if c.complete(group, r, len(keys)) {
		for i, value := range texts(r.Reply) {
			steps[i].Value = value
		}
	}
	record(c, &c.history.Bank, check.Txn{Attempt: attempt, Steps: steps})
	return r
}

func (w *bank) transfer(c *client, group string) {
	accounts := c.random.Perm(check.GroupKeys)
	seen := []check.Step{{Kind: check.Read, Key: accounts[0]}, {Kind: check.Read, Key: accounts[1]}}
	if w.read(c, group, seen, c.Watch).Fate != harness.Answered {
		return
	}
	var txn check.Txn
	var commands [][]string
	amount := 1 + c.random.IntN(maxTransfer)
	for i, change := range []int{-amount, amount} {
		key, balance := seen[i].Key, strconv.Itoa(check.Balance(seen[i].Value)+change)
		txn.Steps = append(txn.Steps, check.Step{Kind: check.Watched, Key: key, Value: seen[i].Value}, check.Step{Kind: check.Write, Key: key, Value: balance})
		commands = append(commands, []string{"SET", member(group, key), balance})
	}
	var r harness.Result
	txn.Attempt, r = c.attempt(&w.groups, group, func() harness.Result { return c.Transact(group, commands...) })
	c.complete(group, r, len(commands))
	record(c, &c.history.Bank, txn)
}
