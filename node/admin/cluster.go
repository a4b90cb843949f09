package admin

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/slots"
)

func init() {
	register(map[string]handler{
		"cluster|info":                  (*Admin).clusterInfo,
		"cluster|myid":                  (*Admin).clusterMyID,
		"cluster|myshardid":             (*Admin).clusterMyID, // To clients, each node is a shard.
		"cluster|nodes":                 (*Admin).clusterNodes,
		"cluster|slots":                 (*Admin).clusterSlots,
		"cluster|shards":                (*Admin).clusterShards,
		"cluster|keyslot":               (*Admin).clusterKeySlot,
		"cluster|replicas":              (*Admin).clusterReplicas,
		"cluster|slaves":                (*Admin).clusterReplicas,
		"cluster|links":                 (*Admin).clusterLinks,
		"cluster|count-failure-reports": (*Admin).clusterFailureReports,
	})
	for instead, names := range map[string][]string{
		"start the node with `flotilla server --join`": {"cluster|meet", "cluster|replicate", "replicaof", "slaveof"},
		"use `flotilla cluster reshard`": {
			"cluster|setslot", "cluster|addslots", "cluster|addslotsrange", "cluster|delslots", "cluster|delslotsrange",
		},
		"use `flotilla cluster failover`":    {"cluster|failover"},
		"use `flotilla cluster remove-node`": {"cluster|forget", "cluster|reset"},
	} {
		for _, name := range names {
			refusal := resp.Error("ERR " + spec.Named(name).Title() + " is not used in Flotilla: " + instead)
			register(map[string]handler{name: func(*Admin, *resp.Writer, [][]byte) error { return refusal }})
		}
	}
}

func hostPort(m *cluster.Master) (string, int) {
	host, portText, _ := net.SplitHostPort(m.Addr)
	port, _ := strconv.Atoi(portText)
	return host, port
}

// epochOf returns a number that is unique to a master, as Redis's tools expect.
func (a *Admin) epochOf(node peer.NodeID) uint64 {
	if r := a.cluster.Layout().State.Control.On(node); r != nil {
		return r.Number
	}
	return 0
}

func (a *Admin) clusterInfo(out *resp.Writer, _ [][]byte) error {
	masters, known := a.cluster.Masters()
	state, size, doubtful := "ok", 0, 0
	if !known {
		state = "fail"
	}
	for _, m := range masters {
		if m.Slots != nil {
			size++
		}
		if !m.Up {
			doubtful += m.Slots.Len()
		}
	}
	var f fields
	f.text("cluster_state", state)
	f.number("cluster_slots_assigned", slots.Count)
	f.number("cluster_slots_ok", int64(slots.Count-doubtful))
	f.number("cluster_slots_pfail", int64(doubtful))
	f.number("cluster_slots_fail", 0)
	f.number("cluster_known_nodes", int64(len(masters)))
	f.number("cluster_size", int64(size))
	f.number("cluster_current_epoch", int64(a.cluster.Layout().State.NextReplica))
	f.number("cluster_my_epoch", int64(a.epochOf(a.cluster.Self())))
	out.Verbatim(f.String())
	return nil
}

func (a *Admin) clusterMyID(out *resp.Writer, _ [][]byte) error {
	out.BulkString(string(a.cluster.Self()))
	return nil
}

func (a *Admin) clusterNodes(out *resp.Writer, _ [][]byte) error {
	var lines strings.Builder
	masters, _ := a.cluster.Masters()
	for _, m := range masters {
		host, port := hostPort(&m)
		flags := "master"
		if m.ID == a.cluster.Self() {
			flags = "myself,master"
		}
		fmt.Fprintf(&lines, "%s %s:%d@%d %s - 0 0 %d connected", m.ID, host, port, port+peer.PortOffset, flags, a.epochOf(m.ID))
		for _, r := range m.Slots {
			lines.WriteString(" " + r.String())
		}
		lines.WriteByte('\n')
	}
	out.Verbatim(lines.String())
	return nil
}

func (a *Admin) clusterSlots(out *resp.Writer, _ [][]byte) error {
	type holding struct {
		slots  slots.Range
		master *cluster.Master
	}
	var holdings []holding
	masters, _ := a.cluster.Masters()
	for i := range masters {
		for _, r := range masters[i].Slots {
			holdings = append(holdings, holding{r, &masters[i]})
		}
	}
	slices.SortFunc(holdings, func(a, b holding) int { return cmp.Compare(a.slots[0], b.slots[0]) })
	out.Array(len(holdings))
	for _, h := range holdings {
		host, port := hostPort(h.master)
		out.Array(3)
		out.Int(int(h.slots[0]))
		out.Int(int(h.slots[1]))
		out.Array(4)
		out.BulkString(host)
		out.Int(port)
		out.BulkString(string(h.master.ID))
		out.Map(0)
	}
	return nil
}

func (a *Admin) clusterShards(out *resp.Writer, _ [][]byte) error {
	portNames := []string{"port"}
	if a.cluster.Settings().TLS.Port != 0 {
		portNames = append(portNames, "tls-port")
	}
	masters, _ := a.cluster.Masters()
	out.Array(len(masters))
	for _, m := range masters {
		out.Map(2)
		out.BulkString("slots")
		out.Array(2 * len(m.Slots))
		for _, r := range m.Slots {
			out.Int(int(r[0]))
			out.Int(int(r[1]))
		}
		out.BulkString("nodes")
		out.Array(1)
		host, port := hostPort(&m)
		out.Map(6 + len(portNames))
		writeTexts(out, "id", string(m.ID))
		for _, name := range portNames {
			out.BulkString(name)
			out.Int(port)
		}
		writeTexts(out, "ip", host, "endpoint", host, "role", "master", "replication-offset")
		if m.ID == a.cluster.Self() {
			out.Int64(a.offset())
		} else {
			out.Int(0)
		}
		writeTexts(out, "health", "online")
	}
	return nil
}

func writeTexts(out *resp.Writer, texts ...string) {
	for _, text := range texts {
		out.BulkString(text)
	}
}

func (a *Admin) clusterKeySlot(out *resp.Writer, args [][]byte) error {
	out.Int(int(slots.Of(args[2])))
	return nil
}

func (a *Admin) checkNode(id []byte) error {
	if a.cluster.Layout().State.Node(peer.NodeID(id)) == nil {
		return resp.Error("ERR Unknown node " + strings.Trim(spec.Quote(id, 128), "'"))
	}
	return nil
}

// clusterReplicas lists none, as every node is shown as a master.
func (a *Admin) clusterReplicas(out *resp.Writer, args [][]byte) error {
	err := a.checkNode(args[2])
	if err == nil {
		out.Array(0)
	}
	return err
}

// clusterFailureReports counts this node's own suspicion, the only one that it keeps.
func (a *Admin) clusterFailureReports(out *resp.Writer, args [][]byte) error {
	err := a.checkNode(args[2])
	if err == nil {
		out.Flag(!a.cluster.Network().Reachable(peer.NodeID(args[2])))
	}
	return err
}

func (a *Admin) clusterLinks(out *resp.Writer, _ [][]byte) error {
	links := a.cluster.Network().LinkStats()
	out.Array(len(links))
	for _, link := range links {
		out.Map(6)
		writeTexts(out, "direction", "to", "node", string(link.Node), "create-time")
		out.Int64(link.Since.UnixMilli())
		writeTexts(out, "events", "r", "send-buffer-allocated")
		out.Int(link.Queued)
		out.BulkString("send-buffer-used")
		out.Int(link.Queued)
	}
	return nil
}
