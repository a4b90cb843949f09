package linear

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/harness"
)

const (
	keysPerTag  = 2
	maxPipeline = 4
)

var mix = []Kind{Get, Get, Get, Get, Set, Set, SetNX, SetXX, Incr, Incr, Append, Del}

// A Recorder gathers the history of its clients.
type Recorder struct {
	started  time.Time
	keys     Keys
	answered atomic.Int64

	mu      sync.Mutex
	history History
	clients int
}

// NewRecorder returns a recorder whose history counts time from started.
func NewRecorder(started time.Time) *Recorder { return &Recorder{started: started} }

// Answered returns how many ops have been answered so far.
func (r *Recorder) Answered() int64 { return r.answered.Load() }

// History returns the ops so far.
func (r *Recorder) History() History {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.history)
}

// ReadAll reads every key, which exposes a write that was lost after its key had been replaced.
func (r *Recorder) ReadAll(conn *harness.Client) error {
	c := r.Client(conn)
	for _, key := range r.keys.All() {
		if err := harness.Await(func() error { return c.run(Op{Kind: Get, Key: key})[0].Err }); err != nil {
			return fmt.Errorf("the last read of %s: %w", key, err)
		}
	}
	return nil
}

// A Client tries ops once each, on keys that begin with a hash tag. It is for one goroutine.
type Client struct {
	recorder *Recorder
	conn     *harness.Client
	id, seq  int
}

// Client returns another client, of at most MaxClients.
func (r *Recorder) Client(conn *harness.Client) *Client {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clients++
	return &Client{recorder: r, conn: conn, id: r.clients - 1}
}

func (c *Client) register(tag string, random *rand.Rand) string {
	return c.recorder.keys.Current(tag + "register" + strconv.Itoa(random.IntN(keysPerTag)))
}

// Any tries a random command on a register, or sometimes a pipeline of them.
func (c *Client) Any(tag string, random *rand.Rand) {
	ops := make([]Op, 1, maxPipeline)
	if random.IntN(4) == 0 {
		ops = ops[:2+random.IntN(maxPipeline-1)]
	}
	for i := range ops {
		ops[i] = Op{Kind: mix[random.IntN(len(mix))], Key: c.register(tag, random)}
	}
	c.run(ops...)
}

// Read reads a register and the counter.
func (c *Client) Read(tag string, random *rand.Rand) {
	c.run(Op{Kind: Get, Key: c.register(tag, random)}, Op{Kind: Get, Key: c.recorder.keys.Current(tag + "counter")})
}

// Count adds one to the counter.
func (c *Client) Count(tag string, scripted bool) {
	c.run(Op{Kind: Incr, Key: c.recorder.keys.Current(tag + "counter"), Scripted: scripted})
}

// Swap reads a register, and then sets it if it still has that value.
func (c *Client) Swap(tag string, random *rand.Rand, scripted bool) {
	key := c.register(tag, random)
	if scripted {
		if read := c.run(Op{Kind: Get, Key: key})[0]; read.Err == nil {
			c.run(Op{Kind: Swap, Key: key, Old: string(read.Reply.Text)})
		}
		return
	}
	read := c.record([]Op{{Kind: Get, Key: key}}, func([]Op) []harness.Result {
		return []harness.Result{c.conn.Watch(key).Only()}
	})[0]
	if read.Err != nil {
		return
	}
	c.record([]Op{{Kind: Swap, Key: key, Old: string(read.Reply.Text)}}, func(ops []Op) []harness.Result {
		exec := c.conn.Transact(key, []string{"SET", key, ops[0].Value}).Only()
		if describe(exec.Reply) == replyOK {
			exec.Reply = resp.Value{Type: ':', Text: []byte("1")}
		}
		return []harness.Result{exec}
	})
}

// run tries ops as a pipeline.
func (c *Client) run(ops ...Op) []harness.Result {
	return c.record(ops, func(ops []Op) []harness.Result {
		commands := make([][]string, len(ops))
		for i := range ops {
			commands[i] = ops[i].command()
		}
		return c.conn.Try(ops[0].Key, commands...)
	})
}

// record gives ops their values, has send try them, and adds them to the history.
func (c *Client) record(ops []Op, send func([]Op) []harness.Result) []harness.Result {
	for i := range ops {
		c.seq++
		ops[i].Client, ops[i].Seq = c.id, c.seq
		ops[i].Value = uniqueValue(&ops[i])
	}
	r := c.recorder
	call := time.Since(r.started)
	results := send(ops)
	returned := time.Since(r.started)
	for i, result := range results {
		op := &ops[i]
		op.Call, op.Return, op.Fate, op.Reply = call, returned, result.Fate, describe(result.Reply)
		if r.keys.Spend(op.Key, op.Fate); op.Fate == harness.Answered {
			r.answered.Add(1)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history = append(r.history, ops...)
	return results
}

func describe(reply resp.Value) string {
	if reply.Null {
		return replyNull
	}
	return string(reply.Type) + string(reply.Text)
}

// uniqueValue names the op that wrote it. One that is set is a number, too far from the others
// for a key's INCRs to reach them.
func uniqueValue(op *Op) string {
	if op.Kind == Append {
		return fmt.Sprintf(",%d.%d", op.Client, op.Seq)
	}
	return fmt.Sprintf("%d%02d000", op.Seq, op.Client)
}
