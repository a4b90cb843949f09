package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/node"
	"github.com/flotilla-kv/flotilla/node/settings"
)

const (
	maxDevNodes = 64
	// A node's other ports are this far above its own.
	standaloneOffset = 100
	sentinelOffset   = 200
	httpOffset       = 300
	// devPatience is how long dev waits for a healthy cluster before it says what is wrong.
	devPatience    = 15 * time.Second
	devStopTimeout = 10 * time.Second
)

// A devCluster is a cluster of child processes on loopback.
type devCluster struct {
	nodes, shards, port int
	dir                 string
	out                 io.Writer

	children []*exec.Cmd
	exits    chan int // The places of children that have exited.
	running  sync.WaitGroup
}

func devCommand() *cobra.Command {
	var d devCluster
	cmd := &cobra.Command{
		Use:     "dev",
		Short:   "Run a local cluster to try things on",
		Long:    "Run a cluster of real node processes on consecutive ports, until Ctrl-C. Run again, it finds its data.",
		Example: "  flotilla dev --nodes 5 --shards 5",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d.out = cmd.OutOrStdout()
			return d.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&d.nodes, "nodes", 3, "number of nodes")
	flags.IntVar(&d.shards, "shards", 3, "number of shards in a new cluster")
	flags.IntVar(&d.port, "port", defaultPort, "the first node's port")
	flags.StringVar(&d.dir, "dir", "flotilla-dev", "folder for the nodes' data")
	return cmd
}

func (d *devCluster) addr(i int) string    { return "127.0.0.1:" + strconv.Itoa(d.port+i) }
func (d *devCluster) nodeDir(i int) string { return filepath.Join(d.dir, "node"+strconv.Itoa(i+1)) }

func (d *devCluster) run(ctx context.Context) error {
	if d.nodes < 1 || d.nodes > maxDevNodes {
		return fmt.Errorf("--nodes must be from 1 to %d", maxDevNodes)
	}
	if _, err := os.Stat(d.nodeDir(d.nodes)); err == nil {
		return fmt.Errorf("%s holds more than %d nodes: raise --nodes, or choose another --dir", d.dir, d.nodes)
	}
	ctx, stop := context.WithCancel(ctx)
	defer d.running.Wait()
	defer stop()
	d.exits = make(chan int, d.nodes)
	for i := range d.nodes {
		if err := d.start(ctx, i); err != nil {
			return err
		}
	}
	if err := d.awaitHealthy(ctx); err != nil || ctx.Err() != nil {
		return err
	}

	fmt.Fprintf(d.out, "Flotilla is running, with its data in %s\n\n", d.dir)
	for i, child := range d.children {
		fmt.Fprintf(d.out, "  node %d  %s  standalone :%d  sentinel :%d  http :%d  pid %d\n",
			i+1, d.addr(i), d.port+standaloneOffset+i, d.port+sentinelOffset+i, d.port+httpOffset+i, child.Process.Pid)
	}
	fmt.Fprintf(d.out, "\nWatch it live at http://127.0.0.1:%d/\n", d.port+httpOffset)
	fmt.Fprintf(d.out, "\nTry:  %s cli --addr %s set greeting hello\n", os.Args[0], d.addr(0))
	fmt.Fprintf(d.out, "      %s cluster status --addr %s\n", os.Args[0], d.addr(0))
	fmt.Fprintln(d.out, "Kill any node to see a failover. Ctrl-C stops them all.")
	for {
		select {
		case i := <-d.exits:
			if ctx.Err() == nil {
				fmt.Fprintf(d.out, "node %d (%s) has stopped: %s. To start it again:\n  %s %s\n",
					i+1, d.addr(i), d.children[i].ProcessState, os.Args[0], strings.Join(d.serverArgs(i), " "))
			}
		case <-ctx.Done():
			return nil
		}
	}
}

func (d *devCluster) serverArgs(i int) []string {
	join := make([]string, d.nodes)
	for j := range join {
		join[j] = d.addr(j)
	}
	return []string{
		"server", "--port", strconv.Itoa(d.port + i), "--dir", d.nodeDir(i), "--shards", strconv.Itoa(d.shards),
		"--standalone-port", strconv.Itoa(d.port + standaloneOffset + i), "--sentinel-port", strconv.Itoa(d.port + sentinelOffset + i),
		"--http-port", strconv.Itoa(d.port + httpOffset + i),
		"--join", strings.Join(join, ","), "--maxmemory", fmt.Sprintf("%dMiB", node.DefaultMaxMemory()>>20/int64(d.nodes)),
	}
}

func (d *devCluster) start(ctx context.Context, i int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.CommandContext(ctx, self, append(d.serverArgs(i), "--log-level", "warn", "--tethered")...)
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
	child.WaitDelay = devStopTimeout
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // So that Ctrl-C reaches it once, through us.
	_, stdinErr := child.StdinPipe()
	logs, stderrErr := child.StderrPipe()
	if err := errors.Join(stdinErr, stderrErr, child.Start()); err != nil {
		return err
	}
	d.children = append(d.children, child)
	d.running.Go(func() {
		for lines := bufio.NewScanner(logs); lines.Scan(); {
			fmt.Fprintf(os.Stderr, "node %d: %s\n", i+1, lines.Text())
		}
		_ = child.Wait() // Its state says how it ended.
		d.exits <- i
	})
	return nil
}

// awaitHealthy returns once the cluster is healthy, ctx has ended, or a node has failed to start.
func (d *devCluster) awaitHealthy(ctx context.Context) error {
	patience := time.After(devPatience)
	for ticks := time.Tick(50 * time.Millisecond); ; {
		select {
		case i := <-d.exits:
			if ctx.Err() != nil {
				return nil
			}
			return fmt.Errorf("node %d (%s) did not start: %s", i+1, d.addr(i), d.children[i].ProcessState)
		case <-patience:
			fmt.Fprintf(os.Stderr, "still waiting: %v\n", d.checkHealth(ctx))
		case <-ticks:
			if err := d.checkHealth(ctx); err == nil {
				return nil
			} else if errors.Is(err, client.ErrDenied) && d.allServe(ctx) {
				fmt.Fprintln(d.out, "The cluster's health is not known, as FLOTILLA_PASSWORD does not hold its password.")
				return nil
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// statusOf asks one node, with the login that the command line would use, or else the nodes' own password.
func (d *devCluster) statusOf(ctx context.Context, i int) (api.Status, error) {
	var login endpointFlags
	password := cmp.Or(os.Getenv(login.variable("password")), os.Getenv(settings.Find(settings.RequirePass).Variable()))
	admin := client.NewAdmin(d.addr(i), client.WithLogin(os.Getenv(login.variable("user")), password))
	defer admin.Close()
	return admin.Status(ctx)
}

// allServe reports whether every node has loaded its data, which it does before it checks a password.
func (d *devCluster) allServe(ctx context.Context) bool {
	for i := range d.nodes {
		if _, err := d.statusOf(ctx, i); !errors.Is(err, client.ErrDenied) {
			return false
		}
	}
	return true
}

func (d *devCluster) checkHealth(ctx context.Context) error {
	status, err := d.statusOf(ctx, 0)
	switch {
	case err != nil:
		return err
	case !status.Healthy:
		return errors.New(strings.Join(status.Problems, "; "))
	case len(status.Nodes) < d.nodes:
		return fmt.Errorf("%d of %d nodes have joined", len(status.Nodes), d.nodes)
	}
	return nil
}
