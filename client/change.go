package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-kv/flotilla/client/api"
)

// A Mode says whether a change is made, or only planned.
type Mode bool

// The modes of a change. Both return its plan.
const (
	Apply  Mode = false
	DryRun Mode = true
)

var (
	// ErrRefused marks the error of a change that the cluster turned down. The error says why.
	ErrRefused = errors.New("refused")
	// ErrUncertain marks the error of a change that may have been started. A change is never
	// sent twice: look at Jobs before asking again. After any other error, no job has started.
	ErrUncertain = errors.New("the change may have been started")
)

// Reshard starts moving slots to a shard.
func (a *Admin) Reshard(ctx context.Context, reshard api.Reshard, mode Mode) (api.Plan, error) {
	return a.change(ctx, api.Change{Reshard: &reshard}, mode)
}

// Rebalance starts evening out slots, copies and leaders.
func (a *Admin) Rebalance(ctx context.Context, rebalance api.Rebalance, mode Mode) (api.Plan, error) {
	return a.change(ctx, api.Change{Rebalance: &rebalance}, mode)
}

// RemoveNode starts draining a live node, or replacing a dead one. The node is named by its
// client address, its id, or the start of its id.
func (a *Admin) RemoveNode(ctx context.Context, node string, mode Mode) (api.Plan, error) {
	return a.change(ctx, api.Change{RemoveNode: &api.RemoveNode{Node: node}}, mode)
}

// Failover starts handing over a shard's leadership.
func (a *Admin) Failover(ctx context.Context, failover api.Failover, mode Mode) (api.Plan, error) {
	return a.change(ctx, api.Change{Failover: &failover}, mode)
}

// Cancel starts ending a job. Slots that have been handed over stay where they are.
func (a *Admin) Cancel(ctx context.Context, job uint64, mode Mode) (api.Plan, error) {
	return a.change(ctx, api.Change{Cancel: &api.Cancel{Job: job}}, mode)
}

func (a *Admin) change(ctx context.Context, change api.Change, mode Mode) (api.Plan, error) {
	change.DryRun = mode == DryRun
	request, err := json.Marshal(change)
	if err != nil {
		return api.Plan{}, err
	}
	// This also learns of the other nodes while it can, as the change may stop this one.
	_, addr, err := a.reach(ctx)
	if err != nil {
		return api.Plan{}, err
	}
	plan, err := call[api.Plan](ctx, a, addr, changeTimeout, "flotilla", "change", request)
	if err != nil {
		return api.Plan{}, changeError(err, mode)
	}
	return plan, nil
}

// changeError marks the error of a call with what it says about the fate of the change.
func changeError(err error, mode Mode) error {
	if errors.Is(err, ErrDenied) {
		return err
	}
	if reply, ok := errors.AsType[redis.Error](err); ok && !strings.HasPrefix(reply.Error(), "UNCERTAIN") {
		return fmt.Errorf("%w: %s", ErrRefused, strings.TrimPrefix(reply.Error(), "ERR "))
	}
	if failed, ok := errors.AsType[*callError](err); ok && failed.sent && mode == Apply {
		return fmt.Errorf("%w: %w", ErrUncertain, err)
	}
	return err
}
