package admin

import (
	"context"
	"fmt"
	"strconv"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/node/route"
)

const errNoSuchMaster resp.Error = "ERR No such master with that name"

func init() {
	register(map[string]handler{
		"sentinel|get-master-addr-by-name": (*Admin).sentinelMasterAddr,
		"sentinel|myid":                    (*Admin).clusterMyID,
		"sentinel|masters": func(a *Admin, out *resp.Writer, _ [][]byte) error {
			out.Array(1)
			return a.sentinelMaster(out, new(a.electedView()))
		},
		"sentinel|master":    named((*Admin).sentinelMaster),
		"sentinel|replicas":  named((*Admin).sentinelReplicas),
		"sentinel|slaves":    named((*Admin).sentinelReplicas),
		"sentinel|sentinels": named((*Admin).sentinelWatchers),
		"sentinel|ckquorum":  named((*Admin).sentinelQuorum),
		"sentinel|failover":  named((*Admin).sentinelFailover),
	})
}

// named makes the handler of a subcommand whose argument is the master's name.
func named(run func(*Admin, *resp.Writer, *sentinelView) error) handler {
	return func(a *Admin, out *resp.Writer, args [][]byte) error {
		if string(args[2]) != a.cluster.Settings().SentinelName {
			return errNoSuchMaster
		}
		return run(a, out, new(a.sentinelView()))
	}
}

// electedView waits out an election, as commands do. Some clients give up on a master that is down.
func (a *Admin) electedView() (view sentinelView) {
	ctx, cancel := context.WithTimeout(a.ctx, route.HoldTimeout)
	defer cancel()
	a.awaitView(ctx, func(v sentinelView) bool {
		view = v
		return v.master.up || v.votersUp < v.quorum()
	})
	return view
}

// sentinelMasterAddr names no master that this node cannot vouch for, so that the client asks another.
func (a *Admin) sentinelMasterAddr(out *resp.Writer, args [][]byte) error {
	var master instance
	if string(args[2]) == a.cluster.Settings().SentinelName {
		master = a.electedView().master
	}
	if !master.up {
		out.NullArray()
		return nil
	}
	out.Array(2)
	writeTexts(out, master.host, strconv.Itoa(master.port))
	return nil
}

// writeInstance writes the fields that all kinds of instance have, and then more.
func writeInstance(out *resp.Writer, i instance, name, kind string, more ...string) {
	switch {
	case i.up:
	case kind == "master":
		kind = "s_down,o_down,master,disconnected"
	default:
		kind = "s_down," + kind + ",disconnected"
	}
	out.Map(5 + len(more)/2)
	writeTexts(out, "name", name, "ip", i.host, "port", strconv.Itoa(i.port), "runid", string(i.id), "flags", kind)
	writeTexts(out, more...)
}

func (*Admin) sentinelMaster(out *resp.Writer, v *sentinelView) error {
	writeInstance(out, v.master, v.name, "master", "role-reported", "master", "config-epoch", strconv.FormatUint(v.epoch, 10),
		"num-slaves", strconv.Itoa(len(v.replicas)), "num-other-sentinels", strconv.Itoa(len(v.watchers)), "quorum", strconv.Itoa(v.quorum()))
	return nil
}

func (*Admin) sentinelReplicas(out *resp.Writer, v *sentinelView) error {
	out.Array(len(v.replicas))
	for _, r := range v.replicas {
		link := "ok"
		if !r.up || !v.master.up {
			link = "err"
		}
		writeInstance(out, r, r.addr(), "slave", "role-reported", "slave", "master-link-status", link,
			"master-host", v.master.host, "master-port", strconv.Itoa(v.master.port), "replica-announced", "1")
	}
	return nil
}

func (*Admin) sentinelWatchers(out *resp.Writer, v *sentinelView) error {
	out.Array(len(v.watchers))
	for _, w := range v.watchers {
		writeInstance(out, w, string(w.id), "sentinel")
	}
	return nil
}

func (*Admin) sentinelQuorum(out *resp.Writer, v *sentinelView) error {
	usable := fmt.Sprintf("%d usable Sentinels. ", v.votersUp)
	if v.votersUp < v.quorum() {
		return resp.Error("NOQUORUM " + usable + "Not enough available Sentinels to reach the majority and authorize a failover")
	}
	out.Status("OK " + usable + "Quorum and failover authorization can be reached")
	return nil
}

func (a *Admin) sentinelFailover(out *resp.Writer, v *sentinelView) error {
	refusal := error(resp.Error("NOGOODSLAVE No suitable replica to promote"))
	for _, r := range v.replicas {
		change := api.Change{Failover: &api.Failover{Shard: v.shard, To: string(r.id)}, DryRun: true}
		if _, err := a.makeChange(change); err != nil || !r.up {
			continue
		}
		change.DryRun = false
		if _, refusal = a.makeChange(change); refusal == nil {
			out.OK()
		}
		break
	}
	return refusal
}

func (a *Admin) sentinelInfo(f *fields) {
	v, status := a.sentinelView(), "ok"
	if !v.master.up {
		status = "odown"
	}
	f.number("sentinel_masters", 1)
	f.number("sentinel_tilt", 0)
	f.text("master0", fmt.Sprintf("name=%s,status=%s,address=%s,slaves=%d,sentinels=%d",
		v.name, status, v.master.addr(), len(v.replicas), len(v.watchers)+1))
}
