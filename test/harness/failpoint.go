package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/flotilla-kv/flotilla/test/child"
)

func (n *Node) spawnWithFailpoints() (*child.Process, error) {
	program, err := failpointBinary()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, n.CommandLine()...)
	cmd.Env = append(os.Environ(), "FLOTILLA_FAILPOINTS="+n.failpoints)
	return spawn(cmd, n.logPath)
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
		return nil, errors.New("harness: the cluster's Config does not ask for Failpoints")
	}
	f := &Failpoint{cluster: c, path: filepath.Join(c.failpoints, name)}
	return f, errors.Join(os.RemoveAll(f.path+".reached"), os.WriteFile(f.path, nil, 0o600))
}

// Reached waits until a node that is up has reached the failpoint, and returns it.
func (f *Failpoint) Reached() (node *Node, err error) {
	err = f.cluster.Await(func() error {
		pid, _ := os.ReadFile(f.path + ".reached") // There is none until then.
		for _, n := range f.cluster.up() {
			if strconv.Itoa(n.Pid()) == string(pid) {
				node = n
				return nil
			}
		}
		return fmt.Errorf("no node has reached the failpoint %s", filepath.Base(f.path))
	})
	return node, err
}

// Disarm lets the nodes go on.
func (f *Failpoint) Disarm() error { return os.Remove(f.path) }
