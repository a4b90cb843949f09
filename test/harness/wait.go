package harness

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	// Patience bounds every wait. It is there to end a hang, not to judge speed.
	Patience     = 30 * time.Second
	pollInterval = 20 * time.Millisecond
)

// Await polls until condition returns nil. After Patience it returns the last error.
func Await(condition func() error) error {
	for deadline := time.Now().Add(Patience); ; time.Sleep(pollInterval) {
		err := condition()
		if err == nil {
			return nil
		} else if time.Now().After(deadline) {
			return fmt.Errorf("harness: after %v: %w", Patience, err)
		}
	}
}

// Unless makes a condition for Await: it returns an error that says what is wrong, unless ok.
func Unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Await is the function Await, but gives up as soon as a node crashes.
func (c *Cluster) Await(condition func() error) error {
	err := Await(func() error {
		if c.crashed() != nil {
			return nil
		}
		return condition()
	})
	return errors.Join(c.crashed(), err)
}

// Status returns the view of the first node that is up and answers.
func (c *Cluster) Status() (status api.Status, err error) {
	err = errors.New("no node is up")
	for _, n := range c.Nodes {
		if err != nil && n.Up() {
			status, err = n.Status()
		}
	}
	return status, err
}

// WaitHealthy waits until every node that is up calls the cluster healthy, with those nodes
// and no others in it.
func (c *Cluster) WaitHealthy() error {
	return c.Await(func() error { return c.check(func(api.Status) error { return nil }) })
}

// WaitSettled waits until the cluster is healthy, its leaders are spread evenly, and all nodes
// show clients the same slot map. No leader then moves without a cause.
func (c *Cluster) WaitSettled() error {
	return c.Await(func() error {
		if err := c.check(spread); err != nil {
			return err
		}
		return c.agreeOnSlots()
	})
}

func (c *Cluster) up() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.Up() })
}

func (c *Cluster) check(also func(api.Status) error) error {
	up := c.up()
	if len(up) == 0 {
		return errors.New("no node is up")
	}
	for _, n := range up {
		status, err := n.Status()
		switch {
		case err != nil:
		case !status.Healthy:
			err = fmt.Errorf("not healthy: %q", status.Problems)
		case len(status.Nodes) != len(up):
			err = fmt.Errorf("%d nodes rather than %d", len(status.Nodes), len(up))
		default:
			err = also(status)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", n.Addr, err)
		}
	}
	return nil
}

// spread ignores nodes that hold no copy, as they cannot lead.
func spread(status api.Status) error {
	var leads []int
	for _, n := range status.Nodes {
		if n.Copies > 0 {
			leads = append(leads, n.Leads)
		}
	}
	if slices.Max(leads)-slices.Min(leads) > 1 {
		return fmt.Errorf("the nodes lead %v shards", leads)
	}
	return nil
}

func (c *Cluster) agreeOnSlots() error {
	var first []byte
	for _, n := range c.up() {
		reply, err := n.Do("CLUSTER", "SLOTS")
		if err != nil {
			return err
		}
		if first == nil {
			first = reply.Raw
		} else if !bytes.Equal(first, reply.Raw) {
			return fmt.Errorf("the nodes disagree on CLUSTER SLOTS: %q and %q", first, reply.Raw)
		}
	}
	return nil
}

// LeaderOf waits until a node that is up leads the shard of key, and returns it.
func (c *Cluster) LeaderOf(key string) (leader *Node, err error) {
	err = c.Await(func() error {
		status, err := c.Status()
		if err != nil {
			return err
		}
		for _, shard := range status.Shards {
			if i := slices.Index(c.Addrs(), shard.Leader); i >= 0 && c.Nodes[i].Up() && owns(shard, key) {
				leader = c.Nodes[i]
				return nil
			}
		}
		return fmt.Errorf("the shard of %q has no leader: %q", key, status.Problems)
	})
	return leader, err
}

func owns(shard api.Shard, key string) bool {
	slot := slots.Of([]byte(key))
	return slices.ContainsFunc(shard.Slots, func(r slots.Range) bool { return r[0] <= slot && slot <= r[1] })
}

// TagIn returns a hash tag, braces included, that puts a key in a shard, which must have slots.
func TagIn(shard api.Shard) string {
	for i := 0; ; i++ {
		if tag := "{" + strconv.Itoa(i) + "}"; owns(shard, tag) {
			return tag
		}
	}
}
