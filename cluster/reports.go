package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/peer"
)

// observe asks every node for its report.
func (c *Cluster) observe(ctx context.Context, state *control.State) *control.Observed {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	observed := &control.Observed{
		Reports: map[peer.NodeID]control.Report{}, DeadFor: map[peer.NodeID]time.Duration{}, ReplaceAfter: c.Settings().ReplaceAfter,
	}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, node := range state.Nodes {
		if dead := c.gossip.DeadFor(node.ID); dead > 0 {
			observed.DeadFor[node.ID] = dead
		}
		calls.Go(func() {
			if report, err := call(ctx, c, node.ID, peer.KindReport, c.serveReport, struct{}{}); err == nil {
				mu.Lock()
				defer mu.Unlock()
				observed.Reports[node.ID] = report
			}
		})
	}
	calls.Wait()
	return observed
}

func (c *Cluster) serveReport(context.Context, struct{}) (control.Report, error) {
	return c.report(), nil
}

func (c *Cluster) report() control.Report {
	layout := c.Layout()
	report := control.Report{
		Addr: c.network.SelfAddr(), Zone: c.started.Zone, Version: layout.State.Version, Retiring: c.host.Retiring(),
		Ports: c.ports(), Given: c.cfg.Given, Replicas: map[uint64]control.ReplicaReport{},
	}
	for number, r := range layout.replicas {
		entry := control.ReplicaReport{Status: r.group.Status()}
		if r.shard != nil {
			entry.Keys, entry.Bytes, entry.Move = r.shard.Keys(), r.shard.Bytes(), c.moveReport(r.shard)
		}
		report.Replicas[number] = entry
	}
	return report
}
