// Package harness runs clusters of real flotilla processes on loopback, for tests and
// benchmarks. Start is the way in for a test, and Launch for a program.
package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-kv/flotilla/test/wire"
)

// shownLogLines is how much of each node's log a failure shows.
const shownLogLines = 60

// Config describes a cluster.
type Config struct {
	// Nodes is the number of founders, and Shards of shards. Zero means three.
	Nodes, Shards int
	// Args are more flags for every server, such as "--snapshot-bytes", "65536".
	Args []string
	// Standalone opens every node's standalone and Sentinel ports.
	Standalone bool
	// HTTP opens every node's HTTP port.
	HTTP bool
	// Failpoints runs a build of the program that Cluster.Arm can stop at named points.
	Failpoints bool
	// Overlay, with Failpoints, is a file for `go build -overlay` that changes the program's source.
	Overlay string
	// Security gives the cluster a password, a secret and TLS.
	Security Security
	// LAN, unless it is nil, gives each node a network namespace. The cluster cannot then be Open.
	LAN *LAN
}

// A Cluster is a set of nodes. It is for one goroutine, but the clients that it makes are
// independent of it.
type Cluster struct {
	Nodes []*Node
	// Authority signs the certificates of a cluster WithTLS.
	Authority *Authority

	dir        string
	args       []string
	failpoints string
	program    func() (string, error)
	former     []*Node // Their ports stay reserved, as clients may still call them.
	standalone bool
	http       bool
	security   Security
	lan        *LAN
	unguard    []func()
}

// New lays out a cluster in dir, with every node on every other's --join list, and starts nothing.
// A lone founder gets no list.
func New(dir string, cfg Config) (*Cluster, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir, standalone: cfg.Standalone, args: append([]string{"--shards", strconv.Itoa(cmp.Or(cfg.Shards, 3))}, cfg.Args...)}
	c.security, c.lan, c.http = cfg.Security, cfg.LAN, cfg.HTTP
	if cfg.Failpoints {
		c.failpoints, c.program = dir, failpointBinary
	}
	if cfg.Overlay != "" {
		c.program = sync.OnceValues(func() (string, error) { return buildOverlaid(dir, cfg.Overlay) })
	}
	for range cmp.Or(cfg.Nodes, 3) {
		if _, err := c.newNode(); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	if len(c.Nodes) > 1 {
		for _, n := range c.Nodes {
			n.Join = c.Addrs()
		}
	}
	return c, nil
}

// Launch is New and then StartAll. The caller must Close the cluster.
func Launch(dir string, cfg Config) (*Cluster, error) {
	c, err := New(dir, cfg)
	if err != nil {
		return nil, err
	}
	if err := c.StartAll(); err != nil {
		_ = c.Close() // StartAll has reported any crash.
		return nil, fmt.Errorf("%w\n%s", err, c.Logs())
	}
	return c, nil
}

func (c *Cluster) newNode() (*Node, error) {
	ports, err := ReservePorts(4)
	if err != nil {
		return nil, err
	}
	var namespace string
	if c.lan != nil {
		if namespace, ports.ip, err = c.lan.addHost(); err != nil {
			ports.Release()
			return nil, err
		}
	}
	dir := filepath.Join(c.dir, "node-"+strconv.Itoa(ports.First))
	n := &Node{Addr: ports.Addr(0), Port: ports.First, Dir: dir, Args: slices.Clone(c.args), logPath: dir + ".log", ports: ports}
	n.failpoints, n.program, c.Nodes = c.failpoints, c.program, append(c.Nodes, n)
	if n.namespace = namespace; namespace != "" {
		n.Args = append(n.Args, "--bind", ports.ip)
	}
	if c.standalone {
		n.StandaloneAddr, n.Args = ports.Addr(1), append(n.Args, "--standalone-port", strconv.Itoa(ports.First+1))
		n.SentinelAddr, n.Args = ports.Addr(2), append(n.Args, "--sentinel-port", strconv.Itoa(ports.First+2))
	}
	if c.http {
		scheme := "http://"
		if c.security == WithTLS {
			scheme = "https://"
		}
		n.URL, n.Args = scheme+ports.Addr(3), append(n.Args, "--http-port", strconv.Itoa(ports.First+3))
	}
	return n, c.secure(n)
}

// StartAll starts the nodes that are not running, and then does as WaitSettled.
func (c *Cluster) StartAll() error {
	for _, n := range c.Nodes {
		if n.process == nil {
			if err := n.Start(); err != nil {
				return err
			}
		}
	}
	return c.WaitSettled()
}

// AddNode starts a new node that is told to join the others, and does not wait for it.
func (c *Cluster) AddNode() (*Node, error) {
	n, err := c.PrepareNode()
	if err != nil {
		return nil, err
	}
	return n, n.Start()
}

// PrepareNode is AddNode without the start.
func (c *Cluster) PrepareNode() (*Node, error) {
	members := c.Addrs()
	n, err := c.newNode()
	if err != nil {
		return nil, err
	}
	n.Join = members
	return n, nil
}

// Forget kills a node that has been removed from the cluster, and takes it off Nodes.
func (c *Cluster) Forget(n *Node) {
	n.Kill()
	c.Nodes, c.former = c.Others(n), append(c.former, n)
}

// Close kills the nodes and leaves their files. It reports those that had exited by themselves.
func (c *Cluster) Close() error {
	err := c.crashed()
	for _, forget := range c.unguard {
		forget()
	}
	for _, n := range slices.Concat(c.Nodes, c.former) {
		n.Kill()
		n.ports.Release()
	}
	return err
}

func (c *Cluster) crashed() (err error) {
	for _, n := range c.Nodes {
		err = errors.Join(err, n.Crashed())
	}
	return err
}

// Addrs returns the client addresses of all the nodes, up or not.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Nodes))
	for i, n := range c.Nodes {
		addrs[i] = n.Addr
	}
	return addrs
}

// Others returns all the nodes but one.
func (c *Cluster) Others(but *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n == but })
}

// Client returns a new client of the nodes that the cluster has now. The caller must close it.
func (c *Cluster) Client() *Client { return NewClient(c.Addrs()...) }

// ClusterClient returns a go-redis client with that library's defaults, under which it resends
// a write after a broken connection. The caller must close it.
func (c *Cluster) ClusterClient() *redis.ClusterClient {
	e := wire.EndpointAt(c.Nodes[0].Addr)
	return redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs(), Password: e.Password, TLSConfig: e.TLS})
}

// Logs returns the end of every node's log.
func (c *Cluster) Logs() string {
	var text strings.Builder
	for _, n := range c.Nodes {
		lines := slices.Collect(strings.Lines(n.Log()))
		fmt.Fprintf(&text, "--- %s\n%s", n.Addr, strings.Join(lines[max(0, len(lines)-shownLogLines):], ""))
	}
	return text.String()
}
