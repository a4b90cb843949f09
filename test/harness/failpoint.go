package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/flotilla-kv/flotilla/test/child"
)

func (n *Node) spawnWithFailpoints() (*child.Process, error) {
	program, err := n.program()
	if err != nil {
		return nil, err
	}
	cmd := n.command(program)
	cmd.Env = append(os.Environ(), "FLOTILLA_FAILPOINTS="+n.failpoints)
	cmd.Env = append(cmd.Env, "FLOTILLA_RELAY="+n.Relay, "FLOTILLA_CLOCK_SKEW="+n.skewPath())
	cmd.Env = append(cmd.Env, n.Env...)
	if err := n.attachDisk(cmd); err != nil {
		return nil, err
	}
	return spawn(cmd, n.logPath)
}

func (n *Node) skewPath() string { return n.logPath + ".skew" }

// SetClock makes the node's wall clock wrong by skew, at once and through restarts. The cluster's
// Config must ask for Failpoints.
func (n *Node) SetClock(skew time.Duration) error {
	draft := n.skewPath() + ".new"
	if err := os.WriteFile(draft, []byte(skew.String()), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, n.skewPath())
}

// A Failpoint is a place in the program at which the goroutine that reaches it waits. The rest
// of its node goes on.
type Failpoint struct {
	cluster *Cluster
	path    string
}

// Arm makes every node wait at a failpoint until Disarm.
func (c *Cluster) Arm(name string) (*Failpoint, error) {
	if c.failpoints == "" {
		return nil, errNoFailpoints
	}
	f := &Failpoint{cluster: c, path: filepath.Join(c.failpoints, name)}
	return f, errors.Join(os.RemoveAll(f.path+".reached"), os.WriteFile(f.path, nil, 0o600))
}

// Reached waits until a node that is up has reached the failpoint, and returns it.
func (f *Failpoint) Reached() (node *Node, err error) {
	err = f.cluster.Await(func() error {
		if node = f.Holds(); node == nil {
			return fmt.Errorf("no node has reached the failpoint %s", filepath.Base(f.path))
		}
		return nil
	})
	return node, err
}

// Holds returns a node that is up and has reached the failpoint, or nil.
func (f *Failpoint) Holds() *Node {
	pid, _ := os.ReadFile(f.path + ".reached") // There is none until then.
	for _, n := range f.cluster.up() {
		if strconv.Itoa(n.Pid()) == string(pid) {
			return n
		}
	}
	return nil
}

// Disarm lets the nodes go on.
func (f *Failpoint) Disarm() error { return os.Remove(f.path) }
