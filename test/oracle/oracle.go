// Package oracle runs real Redis servers for tests and benchmarks to compare against.
package oracle

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/flotilla-kv/flotilla/test/child"
	"github.com/flotilla-kv/flotilla/test/wire"
)

// A Version is a release of Redis. Its text is the environment variable that names the
// folder of its programs.
type Version string

// The releases that Flotilla is compared with.
const (
	Redis74 Version = "REDIS74_BIN"
	Redis88 Version = "REDIS88_BIN"
	Valkey  Version = "VALKEY_BIN"       // Valkey 9, whose programs also go by Redis's names.
	Debian  Version = "REDIS_DEBIAN_BIN" // Debian's own build. Only its redis-server is there.
)

const (
	startTimeout  = 10 * time.Second
	busPortOffset = 10000 // In cluster mode, Redis also listens this far above its port.
	maxPortTries  = 100
)

// Program returns the path of one of the release's programs, such as "redis-cli".
func (v Version) Program(name string) (string, error) {
	dir := os.Getenv(string(v))
	if dir == "" {
		return "", fmt.Errorf("oracle: set %s to the folder that holds %s", v, name)
	}
	return exec.LookPath(filepath.Join(dir, name))
}

// A Server is a running Redis. On Linux it dies with the process that started it.
type Server struct {
	Addr string
	Pid  int

	process *child.Process
}

// Start is Launch in a temporary folder, for a server that stops when the test ends.
func Start(t testing.TB, version Version, args ...string) *Server {
	t.Helper()
	server, err := Launch(version, t.TempDir(), args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	return server
}

// Launch starts Redis in dir on a free loopback port, and waits until it answers. It saves
// nothing unless args, such as "--appendonly", "yes", say so.
func Launch(version Version, dir string, args ...string) (*Server, error) {
	return LaunchUnder(nil, version, dir, args...)
}

// LaunchUnder is Launch through a command, such as strace -D, whose process becomes the server.
func LaunchUnder(wrapper []string, version Version, dir string, args ...string) (*Server, error) {
	program, err := version.Program("redis-server")
	if err != nil {
		return nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "redis.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	defaults := []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--save", "", "--appendonly", "no"}
	words := slices.Concat(wrapper, []string{program}, defaults, args)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	process, err := child.Start(cmd)
	if err != nil {
		return nil, err
	}
	server := &Server{Addr: loopback(port), Pid: process.Pid(), process: process}
	if err := server.awaitReady(); err != nil {
		server.Stop()
		output, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("oracle: %s: %w\n%s", program, err, output)
	}
	return server, nil
}

// Stop kills the server and waits until it has gone. It may be called again.
func (s *Server) Stop() { s.process.Kill() }

func (s *Server) awaitReady() error {
	deadline := time.After(startTimeout)
	for {
		err := ping(s.Addr)
		if err == nil {
			return nil
		}
		select {
		case <-s.process.Exited():
			return errors.New("exited while starting")
		case <-deadline:
			return fmt.Errorf("no answer within %v: %w", startTimeout, err)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func ping(addr string) error {
	conn, err := wire.Dial(addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Do("PING")
	return err
}

// freePort returns a port that is free, as is its cluster bus port.
func freePort() (int, error) {
	for range maxPortTries {
		listener, err := net.Listen("tcp", loopback(0))
		if err != nil {
			return 0, err
		}
		port := listener.Addr().(*net.TCPAddr).Port
		bus, err := net.Listen("tcp", loopback(port+busPortOffset))
		listener.Close()
		if err == nil {
			return port, bus.Close()
		}
	}
	return 0, errors.New("oracle: found no free port")
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
