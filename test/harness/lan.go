package harness

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/test/child"
)

const (
	// lanPrefix is a range that is kept for documentation, and leads nowhere.
	lanPrefix = "192.0.2."
	bridge    = "flotilla"
	maxHosts  = 250
)

// A LAN is network namespaces, one for each node, on a bridge in this process's namespace. It
// needs root and iproute2.
type LAN struct{ hosts []string }

// NewLAN refuses to change a namespace that is in use: run the process under `unshare --net`.
// The caller must close it.
func NewLAN() (*LAN, error) {
	addrs, err := net.InterfaceAddrs()
	if err != nil || slices.ContainsFunc(addrs, func(addr net.Addr) bool { return !addr.(*net.IPNet).IP.IsLoopback() }) {
		return nil, errors.Join(err, errors.New("harness: a LAN needs an empty network namespace; see `make test-network`"))
	}
	l := &LAN{}
	return l, ip("link set lo up", "link add "+bridge+" address 02:00:00:00:00:01 type bridge",
		"addr add "+l.OwnIP()+"/24 dev "+bridge, "link set "+bridge+" up")
}

// OwnIP returns the address at which nodes reach this process. Without a LAN, that is loopback.
func (l *LAN) OwnIP() string {
	if l == nil {
		return "127.0.0.1"
	}
	return lanPrefix + "1"
}

// addHost returns the name and the IP address of a new namespace.
func (l *LAN) addHost() (name, addr string, err error) {
	if len(l.hosts) == maxHosts {
		return "", "", errors.New("harness: the LAN is full")
	}
	number := strconv.Itoa(len(l.hosts) + 2)
	name, addr = fmt.Sprintf("flotilla-%d-%s", os.Getpid(), number), lanPrefix+number
	if err := ip("netns add " + name); err != nil {
		return "", "", err
	}
	l.hosts = append(l.hosts, name)
	inside := "-netns " + name + " "
	return name, addr, ip("link add host"+number+" type veth peer name eth0 netns "+name, "link set host"+number+" master "+bridge+" up",
		inside+"addr add "+addr+"/24 dev eth0", inside+"link set eth0 up", inside+"link set lo up")
}

// Close removes the namespaces and the bridge.
func (l *LAN) Close() (err error) {
	for i, name := range l.hosts {
		err = errors.Join(err, ip("link delete host"+strconv.Itoa(i+2)), ip("netns delete "+name))
	}
	return errors.Join(err, ip("link delete "+bridge))
}

// Capture has tcpdump write all that crosses the bridge to a file, until stop returns its bytes.
func (l *LAN) Capture(path string) (stop func() ([]byte, error), err error) {
	var tcpdump *child.Process
	cmd := exec.Command("tcpdump", "-i", bridge, "-n", "-U", "-B", "65536", "-Z", "root", "-w", path)
	if tcpdump, err = spawn(cmd, path+".log"); err != nil {
		return nil, err
	}
	said := func(text string) error {
		if log, _ := os.ReadFile(path + ".log"); !strings.Contains(string(log), text) {
			return fmt.Errorf("tcpdump has not said %q, but: %s", text, log)
		}
		return nil
	}
	if err := Await(func() error { return said("listening on") }); err != nil {
		tcpdump.Kill()
		return nil, err
	}
	return func() ([]byte, error) {
		err := errors.Join(awaitCaptured(path), tcpdump.Stop(Patience), said("\n0 packets dropped by kernel"))
		packets, readErr := os.ReadFile(path)
		return packets, errors.Join(err, readErr)
	}, nil
}

// awaitCaptured waits until the file has all that was sent before, by sending a mark to the first host.
func awaitCaptured(path string) error {
	const mark = "the end of the capture"
	conn, err := net.Dial("udp", lanPrefix+"2:9")
	if err != nil {
		return err
	}
	defer conn.Close()
	return Await(func() error {
		_, _ = conn.Write([]byte(mark)) // Nobody listens there.
		if packets, _ := os.ReadFile(path); !bytes.Contains(packets, []byte(mark)) {
			return errors.New("the capture has not caught up")
		}
		return nil
	})
}

func ip(commands ...string) error {
	for _, command := range commands {
		if output, err := exec.Command("ip", strings.Fields(command)...).CombinedOutput(); err != nil {
			return fmt.Errorf("harness: ip %s: %w: %s", command, err, output)
		}
	}
	return nil
}

// command returns the node's command line for a program, in the node's namespace if it has one.
func (n *Node) command(program string) *exec.Cmd {
	words := slices.Concat(n.Wrapper, []string{program}, n.CommandLine())
	if n.namespace != "" {
		words = append([]string{"ip", "netns", "exec", n.namespace}, words...)
	}
	return exec.Command(words[0], words[1:]...)
}
