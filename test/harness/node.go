package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/child"
	"github.com/flotilla-kv/flotilla/test/wire"
)

// A Node is an address and a data folder, and the server that may be running on them. One
// goroutine at a time may start, stop or pause it.
type Node struct {
	Addr string
	Port int
	// StandaloneAddr and SentinelAddr are set if the cluster was made with those ports.
	StandaloneAddr, SentinelAddr string
	// URL is the HTTP port's, without a path, if the cluster was made with those.
	URL string
	// Dir, Join and Args make the command line, and may be changed before a start.
	Dir  string
	Join []string
	Args []string
	// Relay is where a node with failpoints sends all its traffic for peers, unless it is "".
	Relay string
	// Env holds more environment variables for a node with failpoints, each as NAME=VALUE.
	Env []string
	// Wrapper is a command, such as strace -D, whose process becomes the server.
	Wrapper []string
	// Certificate is what the node was given, in a cluster WithTLS.
	Certificate Certificate

	program    func() (string, error) // The build with failpoints.
	logPath    string
	namespace  string // Empty for that of this process.
	failpoints string // The folder of armed failpoints, or "" for the released program.
	ports      *Ports
	process    *child.Process // Nil unless it is meant to be running.
	paused     bool
}

// CommandLine returns the arguments that the node is started with.
func (n *Node) CommandLine() []string {
	port := "--port"
	if n.Certificate.CertFile != "" {
		port = "--tls-port"
	}
	args := []string{"server", port, strconv.Itoa(n.Port), "--dir", n.Dir}
	if len(n.Join) > 0 {
		args = append(args, "--join", strings.Join(n.Join, ","))
	}
	return append(args, n.Args...)
}

// Start starts the server, and does not wait for it to serve.
func (n *Node) Start() (err error) {
	if n.process != nil {
		return fmt.Errorf("harness: %s has been started already", n.Addr)
	}
	if n.failpoints == "" {
		n.process, err = n.spawnReleased()
	} else {
		n.process, err = n.spawnWithFailpoints()
	}
	return err
}

func (n *Node) spawnReleased() (*child.Process, error) {
	program, err := Binary()
	if err != nil {
		return nil, err
	}
	return spawn(n.command(program), n.logPath)
}

// WaitExit waits for a running server to exit by itself. It fails unless the status is 0.
func (n *Node) WaitExit() error {
	defer n.Kill()
	return n.process.Wait(Patience)
}

// Kill ends the server with SIGKILL, if it is running.
func (n *Node) Kill() {
	if n.process != nil {
		n.process.Kill()
	}
	n.process, n.paused = nil, false
}

// Stop ends a running server with SIGTERM. It fails unless the server exits with status 0.
func (n *Node) Stop() error {
	defer n.Kill()
	return n.process.Stop(Patience)
}

// Restart is Kill and then Start.
func (n *Node) Restart() error {
	n.Kill()
	return n.Start()
}

// Wipe kills the server and deletes its data folder.
func (n *Node) Wipe() error {
	n.Kill()
	return errors.Join(os.RemoveAll(n.Dir), os.RemoveAll(n.notesDir()))
}

// Pause freezes a running server. Its connections stay open, and the kernel accepts new ones.
func (n *Node) Pause() error {
	if n.paused {
		return nil
	}
	n.paused = true
	return n.process.Pause()
}

// Resume undoes Pause.
func (n *Node) Resume() error {
	n.paused = false
	return n.process.Resume()
}

// Pid returns the process id of a running server.
func (n *Node) Pid() int { return n.process.Pid() }

// Up reports whether the server has been started, and not since been ended or paused.
func (n *Node) Up() bool { return n.process != nil && !n.paused }

// Paused reports whether the server is frozen.
func (n *Node) Paused() bool { return n.paused }

// Crashed returns an error if the server has exited without being told to.
func (n *Node) Crashed() error {
	if n.process == nil || n.process.Running() || n.ExitedForDisk() {
		return nil
	}
	return fmt.Errorf("%s exited by itself: %v", n.Addr, n.process.Wait(Patience)) //nolint:errorlint // It may be nil.
}

// Log returns what the server has printed, in all its runs.
func (n *Node) Log() string {
	text, _ := os.ReadFile(n.logPath) // There is none before the first start.
	return string(text)
}

// Do sends one command to this node, on a new connection. An error reply is a resp.Error.
func (n *Node) Do(args ...string) (resp.Value, error) { return do(n.Addr, args...) }

// Status returns the node's view of the cluster.
func (n *Node) Status() (api.Status, error) { return StatusAt(n.Addr) }

// InfoInt returns a numeric field of a section of INFO.
func (n *Node) InfoInt(section, field string) (int64, error) {
	reply, err := n.Do("INFO", section)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(reply.Text)) {
		if value, found := strings.CutPrefix(line, field+":"); found {
			return strconv.ParseInt(strings.TrimSpace(value), 10, 64)
		}
	}
	return 0, fmt.Errorf("harness: INFO %s has no %s", section, field)
}

// StatusAt returns the cluster's status as the node at addr gives it.
func StatusAt(addr string) (status api.Status, err error) {
	reply, err := do(addr, "FLOTILLA", "STATUS")
	if err == nil {
		err = json.Unmarshal(reply.Text, &status)
	}
	return status, err
}

func do(addr string, args ...string) (resp.Value, error) {
	conn, err := wire.Dial(addr)
	if err != nil {
		return resp.Value{}, err
	}
	defer conn.Close()
	reply, err := conn.Do(args...)
	if err != nil {
		return reply, err
	}
	return reply, errorIn(reply)
}

func errorIn(reply resp.Value) error {
	if reply.Type == '-' {
		return resp.Error(reply.Text)
	}
	return nil
}
