package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/slots"
)

// A source is a standalone Redis with its replicas, or a Redis Cluster.
type source struct {
	Endpoint
	cluster bool
	// replica means that a standalone source was one from the start, and so may stay one.
	replica bool
	// exactTTLs means that it has PEXPIRETIME.
	exactTTLs bool

	// These belong to the one goroutine that calls discover.
	known   []string // Nodes to ask, the likeliest first.
	history string   // A standalone source's replication ID.

	mu      sync.Mutex
	masters layout
}

// A layout gives each master's address by its share: the text of its slots.
type layout map[string]string

func (l layout) sameShares(other layout) bool {
	return maps.EqualFunc(l, other, func(string, string) bool { return true })
}

var errMoving = errors.New("slots are moving between the source's masters, or they disagree about them")

// openSource waits until the source's slots are at rest.
func (im *Import) openSource(ctx context.Context, e Endpoint) (*source, layout, error) {
	server, err := e.info(ctx, e.Addr, "default")
	if err != nil {
		return nil, nil, err
	}
	major, _, _ := strings.Cut(server["redis_version"], ".")
	release, _ := strconv.Atoi(major)
	s := &source{Endpoint: e, cluster: server["cluster_enabled"] == "1", exactTTLs: release >= 7, known: []string{e.Addr}}
	s.replica = server["role"] != "master"
	for started, told := time.Now(), false; ; told = true {
		masters, err := s.discover(ctx)
		if !errors.Is(err, errMoving) || time.Since(started) > patience {
			return s, masters, err
		}
		if !told {
			im.notify("Waiting: %v", err)
		}
		if err := pause(ctx, watchInterval); err != nil {
			return nil, nil, err
		}
	}
}

// addrOf returns the master that had a share when discover last succeeded.
func (s *source) addrOf(share string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.masters[share]
}

func (s *source) discover(ctx context.Context) (masters layout, err error) {
	find := s.findStandalone
	if s.cluster {
		find = s.findCluster
	}
	for i, addr := range s.known {
		var failure error
		if masters, failure = find(ctx, addr); failure == nil {
			s.known[0], s.known[i] = s.known[i], s.known[0]
			s.mu.Lock()
			defer s.mu.Unlock()
			s.masters = masters
			return masters, nil
		}
		if err = cmp.Or(err, failure); errors.Is(failure, errMoving) {
			return nil, failure
		}
	}
	return nil, err
}

func (s *source) meet(addr string) {
	if !slices.Contains(s.known, addr) {
		s.known = append(s.known, addr)
	}
}

// findStandalone accepts the node in use, or one of its replicas that has been promoted.
func (s *source) findStandalone(ctx context.Context, addr string) (layout, error) {
	node, err := s.info(ctx, addr, "replication")
	if err != nil {
		return nil, err
	}
	if node["role"] != "master" {
		s.meet(net.JoinHostPort(node["master_host"], node["master_port"]))
		if !s.replica || node["master_link_status"] != "up" {
			return nil, fmt.Errorf("%s has become a replica, or has lost its master", addr)
		}
	}
	if addr != s.known[0] && (node["role"] != "master" || node["master_replid2"] != s.history) {
		return nil, fmt.Errorf("%s has not taken over from %s", addr, s.known[0])
	}
	s.history = node["master_replid"]
	for i := range node.number("connected_slaves") {
		replica := parseInfo([]byte(strings.NewReplacer("=", ":", ",", "\n").Replace(node[fmt.Sprint("slave", i)])))
		if replica.number("port") != 0 {
			s.meet(net.JoinHostPort(replica["ip"], replica["port"]))
		}
	}
	return layout{slots.Split(1).String(): addr}, nil
}

// findCluster returns the layout that addr sees, if every master in it sees the same.
func (s *source) findCluster(ctx context.Context, addr string) (layout, error) {
	masters, err := s.view(ctx, addr)
	if err != nil {
		return nil, err
	}
	for share, master := range masters {
		if master == addr {
			continue
		}
		theirs, err := s.view(ctx, master)
		if err != nil {
			return nil, err
		}
		if !theirs.sameShares(masters) || theirs[share] != master {
			return nil, errMoving
		}
	}
	return masters, nil
}

func (s *source) view(ctx context.Context, addr string) (layout, error) {
	const firstSlotField = 8
	reply, err := s.ask(ctx, addr, "CLUSTER", "NODES")
	if err != nil {
		return nil, err
	}
	masters, covered := layout{}, 0
	for line := range strings.Lines(string(reply.Text)) {
		fields := strings.Fields(line)
		if len(fields) < firstSlotField || strings.Contains(fields[2], "noaddr") {
			continue
		}
		node, _, _ := strings.Cut(fields[1], "@")
		if node = bracketed(node); strings.Contains(fields[2], "myself") {
			node = addr
		}
		if s.meet(node); len(fields) == firstSlotField {
			continue
		}
		if strings.HasPrefix(fields[len(fields)-1], "[") {
			return nil, errMoving
		}
		share, err := slots.Parse(strings.Join(fields[firstSlotField:], ","))
		if err != nil {
			return nil, fmt.Errorf("CLUSTER NODES of %s: %w", addr, err)
		}
		masters[share.String()], covered = node, covered+share.Len()
	}
	if covered != slots.Count {
		return nil, fmt.Errorf("%s knows masters for only %d of the %d slots", addr, covered, slots.Count)
	}
	return masters, nil
}
