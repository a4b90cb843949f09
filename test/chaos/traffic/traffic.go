// Package traffic runs the workloads against a cluster and records what their clients see. It
// judges nothing, and but for the client library's workloads never resends a command.
package traffic

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/flotilla-kv/flotilla/test/chaos/check"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/linear"
)

const (
	// A client forgets where the slots are about once in this many steps, and so meets new nodes.
	stepsPerReseed = 60
	// ballastBytes are written at every step, so that logs grow and snapshots are taken.
	ballastBytes = 8 << 10
)

// tags are hash tags whose slots lie in different sixths of the range.
var tags = []string{"{3}", "{b}", "{c}", "{1}", "{d}", "{a}"}

// A role is how one client of each workload behaves. Hasty clients get to a new leader while
// readers are still at the old one, and patient ones wait for the server's own verdict.
type role struct {
	standalone, readOnly bool
	timeout              time.Duration
}

var roles = []role{
	{timeout: 300 * time.Millisecond},
	{timeout: 15 * time.Second},
	{timeout: 15 * time.Second, standalone: true},
	{timeout: time.Second, standalone: true},
	{timeout: time.Second, readOnly: true},
	{timeout: time.Second, readOnly: true, standalone: true},
}

type workload interface {
	// join returns what a new client does at each step.
	join(c *client) (step func(tag string))
	// audit reads all that the workload has written, once its clients have stopped.
	audit(c *client) error
}

// Addrs are where the nodes take clients.
type Addrs struct{ Cluster, Standalone []string }

// Config describes traffic.
type Config struct {
	Seed uint64
	// Pace is the time from one step of a client to its next.
	Pace time.Duration
	// Addrs is called from many goroutines.
	Addrs func() Addrs
}

// Traffic is the clients of all workloads.
type Traffic struct {
	cfg       Config
	registers *linear.Recorder
	workloads []workload
	alive     context.Context // Until Stop.
	stop      context.CancelFunc
	running   sync.WaitGroup
	clients   int

	mu       sync.Mutex
	history  check.History
	answered map[string]time.Time // When each tag last was.
	outage   time.Duration
}

// Start starts the traffic. The caller must stop it.
func Start(cfg Config) *Traffic {
	t := &Traffic{cfg: cfg, history: check.History{Started: time.Now()}, answered: map[string]time.Time{}}
	t.alive, t.stop = context.WithCancel(context.Background())
	logging.Disable() // go-redis would tell of every fault.
	t.registers = linear.NewRecorder(t.history.Started)
	t.workloads = []workload{registers{t.registers}, &lists{}, &bank{}, &locks{}, &queues{}, &fencedLocks{greatest: map[string]int64{}}, limiters{}, jobs{}}
	for _, tag := range tags {
		t.answered[tag] = t.history.Started
	}
	for i, w := range t.workloads {
		for _, r := range roles {
			c := t.newClient(r)
			step := w.join(c)
			t.running.Go(func() { c.run(step, cfg.Pace*time.Duration(i)/time.Duration(len(t.workloads))) })
		}
	}
	c, ballast := t.newClient(roles[0]), strings.Repeat(".", ballastBytes)
	t.running.Go(func() { c.run(func(tag string) { c.Try(tag, []string{"SET", tag + "ballast", ballast}) }, 0) })
	return t
}

// Stop ends the traffic, and returns the longest time for which some slot gave no answer.
func (t *Traffic) Stop() (outage time.Duration) {
	for _, tag := range tags {
		t.noteAnswer(tag)
	}
	t.stop()
	t.running.Wait()
	return t.outage
}

// Audit reads all keys after Stop, which exposes what was lost after its key fell out of use.
func (t *Traffic) Audit() error {
	c := t.newClient(role{})
	defer c.leave()
	for _, w := range t.workloads {
		if err := w.audit(c); err != nil {
			return err
		}
	}
	return nil
}

// History returns what was recorded, after Stop.
func (t *Traffic) History() *check.History {
	t.history.Registers = t.registers.History()
	return &t.history
}

func (t *Traffic) noteAnswer(tag string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last, watched := t.answered[tag]; watched && t.alive.Err() == nil {
		t.outage, t.answered[tag] = max(t.outage, time.Since(last)), time.Now()
	}
}

// A client is for one goroutine.
type client struct {
	*harness.Client
	role
	traffic *Traffic
	history *check.History
	random  *rand.Rand
	id, seq int

	libraries []redis.UniversalClient
	working   sync.WaitGroup // The library's workers.
}

// leave closes all that the client has opened, once its workers have stopped.
func (c *client) leave() {
	c.working.Wait()
	for _, rdb := range c.libraries {
		_ = rdb.Close()
	}
	c.Close()
}

func (t *Traffic) newClient(r role) *client {
	c := &client{Client: harness.NewClient(), role: r, traffic: t, history: &t.history, id: t.clients}
	t.clients++
	c.random = rand.New(rand.NewPCG(t.cfg.Seed, uint64(c.id)))
	c.Timeout, c.AlsoRefused = r.timeout, []string{"OOM"}
	c.Observe = func(key string, last harness.Result) {
		if last.Fate == harness.Answered {
			t.noteAnswer(key[:strings.IndexByte(key, '}')+1])
		} else if r.standalone && last.Code() == "MOVED" {
			c.surprise(key, last)
		}
	}
	c.reseed()
	return c
}

func (c *client) reseed() {
	addrs := c.traffic.cfg.Addrs()
	seeds := addrs.Cluster
	if c.standalone {
		seeds = addrs.Standalone
	}
	first := c.random.IntN(len(seeds))
	c.Reseed(append(seeds[first:len(seeds):len(seeds)], seeds[:first]...)...)
}

// run takes steps on a beat that a workload's clients share, and half of them on the beat's own
// tag. So even light traffic is full of races.
func (c *client) run(step func(tag string), phase time.Duration) {
	defer c.leave()
	for pace := c.traffic.cfg.Pace; c.traffic.alive.Err() == nil; {
		beat := (c.now() + phase) / pace
		time.Sleep((beat+1)*pace - phase - c.now())
		if c.random.IntN(stepsPerReseed) == 0 {
			c.reseed()
		}
		if c.coin() {
			step(tags[int(beat)%len(tags)])
		} else {
			step(tags[c.random.IntN(len(tags))])
		}
	}
}

func (c *client) now() time.Duration { return time.Since(c.history.Started) }

func (c *client) coin() bool { return c.random.IntN(2) == 0 }

// unique returns a value that no other call does.
func (c *client) unique() string {
	c.seq++
	return strconv.Itoa(c.id) + "." + strconv.Itoa(c.seq)
}

// attempt times one try at an operation on a key from keys. An error that says nothing of the
// operation's fate is a surprise.
func (c *client) attempt(keys *linear.Keys, key string, try func() harness.Result) (check.Attempt, harness.Result) {
	call := c.now()
	r := try()
	if r.Fate == harness.Answered && r.Err != nil {
		c.surprise(key, r)
		r.Fate = harness.Unknown
	}
	keys.Spend(key, r.Fate)
	return check.Attempt{Key: key, Client: c.id, Call: call, Return: c.now(), Fate: r.Fate}, r
}

// once returns a try at one command.
func (c *client) once(key string, command ...string) func() harness.Result {
	return func() harness.Result { return c.Try(key, command)[0] }
}

func (c *client) surprise(key string, r harness.Result) {
	record(c, &c.history.Surprises, fmt.Sprintf("%q for %s at %v", r.Reply.Raw, key, c.now()))
}

func record[Op any](c *client, history *[]Op, op Op) {
	c.traffic.mu.Lock()
	defer c.traffic.mu.Unlock()
	*history = append(*history, op)
}

// readEach calls read for each key until that is answered.
func readEach(keys *linear.Keys, read func(key string) harness.Result) error {
	for _, key := range keys.All() {
		err := harness.Await(func() error {
			if r := read(key); r.Fate != harness.Answered {
				return errors.Join(errors.New("no answer"), r.Err)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("the last read of %s: %w", key, err)
		}
	}
	return nil
}
