package client_test

import (
	"encoding/json"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/redcon"

	"github.com/flotilla-kv/flotilla/client/api"
)

// A fakeNode gives the status that it is told to, and lets a test answer changes and checks.
type fakeNode struct {
	addr     string
	listener net.Listener
	served   sync.WaitGroup

	mu      sync.Mutex
	status  api.Status
	answer  func(redcon.Conn)
	changes []api.Change
}

func startFake() *fakeNode {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	n := &fakeNode{addr: listener.Addr().String(), listener: listener}
	n.served.Go(func() { _ = redcon.Serve(listener, n.serve, nil, nil) })
	return n
}

// startFakes returns nodes that list each other, and that have job 1 running.
func startFakes(t *testing.T, count int) (nodes []*fakeNode) {
	status := api.Status{Cluster: "ours", Control: api.Group{Leader: "known"}}
	for range count {
		n := startFake()
		t.Cleanup(n.stop)
		nodes = append(nodes, n)
		status.Nodes = append(status.Nodes, api.Node{Addr: n.addr})
	}
	for _, n := range nodes {
		n.edit(func() { n.status = status })
		n.setJob(api.JobRunning)
		n.onCall(func(conn redcon.Conn) { writeJSON(conn, api.Plan{Job: 1}) })
	}
	return nodes
}

func (n *fakeNode) stop() {
	_ = n.listener.Close()
	n.served.Wait()
}

func (n *fakeNode) edit(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

func (n *fakeNode) setJob(state api.JobState) {
	n.edit(func() { n.status.Jobs = []api.Job{{ID: 1, State: state}} })
}

func (n *fakeNode) onCall(answer func(redcon.Conn)) { n.edit(func() { n.answer = answer }) }

func (n *fakeNode) received() (changes []api.Change) {
	n.edit(func() { changes = n.changes })
	return changes
}

func (n *fakeNode) serve(conn redcon.Conn, cmd redcon.Command) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case !strings.EqualFold(string(cmd.Args[0]), "flotilla"):
		conn.WriteError("ERR unknown command")
	case string(cmd.Args[1]) == "status":
		writeJSON(conn, n.status)
	default:
		var change api.Change
		if len(cmd.Args) == 3 && json.Unmarshal(cmd.Args[2], &change) == nil {
			n.changes = append(n.changes, change)
		}
		n.answer(conn)
	}
}

func writeJSON[T any](conn redcon.Conn, reply T) {
	text, _ := json.Marshal(reply)
	conn.WriteBulk(text)
}

// exampleCluster stands in for a cluster that carries out a reshard at once.
func exampleCluster() (addr string, stop func()) {
	n := startFake()
	n.onCall(func(conn redcon.Conn) {
		n.status.Jobs = []api.Job{{ID: 1, State: api.JobDone, SlotsMoved: n.changes[0].Reshard.Slots.Len()}}
		writeJSON(conn, api.Plan{Job: 1})
	})
	return n.addr, n.stop
}
