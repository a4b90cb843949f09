package client

import (
	"fmt"
	"slices"
	"sync"

	"github.com/flotilla-kv/flotilla/client/api"
)

// A roster holds the client addresses of a cluster's nodes, in the order in which to try them.
type roster struct {
	mu      sync.Mutex
	cluster string   // The id in the first status.
	addrs   []string // Never empty.
}

func (r *roster) list() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.addrs)
}

// learn takes in the status that the node at from gave. It refuses that of another cluster,
// which may have taken over an address, and whose jobs have the same numbers as ours.
func (r *roster) learn(from string, status *api.Status) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cluster != "" && r.cluster != status.Cluster {
		return fmt.Errorf("%s belongs to another cluster", from)
	}
	r.cluster = status.Cluster
	listed := []string{from}
	for _, node := range status.Nodes {
		listed = append(listed, node.Addr)
	}
	r.addrs = slices.DeleteFunc(r.addrs, func(addr string) bool { return !slices.Contains(listed, addr) })
	for _, addr := range listed {
		if !slices.Contains(r.addrs, addr) {
			r.addrs = append(r.addrs, addr)
		}
	}
	return nil
}

// demote makes addr the last to be tried.
func (r *roster) demote(addr string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.Index(r.addrs, addr); i >= 0 {
		r.addrs = append(slices.Delete(r.addrs, i, i+1), addr)
	}
}
