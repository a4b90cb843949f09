package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
)

const nodeNaming = "NODE is a client address, an id, or the start of an id."

func (c *adminCLI) reshardCommand() *cobra.Command {
	var slotList, to string
	cmd := c.changeCommand(&cobra.Command{
		Use:     "reshard --slots SLOTS --to SHARD",
		Short:   "Move slots to a shard",
		Long:    "Move slots to a shard, or to a new one. Reads and writes go on meanwhile.",
		Example: "  flotilla cluster reshard --slots 0-4000,5000 --to 2\n  flotilla cluster reshard --slots 0-999 --to new",
	}, api.JobDone, func(ctx context.Context, _ []string, mode client.Mode) (plan api.Plan, err error) {
		var reshard api.Reshard
		if reshard.Slots, err = slots.Parse(slotList); err != nil {
			return plan, fmt.Errorf("--slots: %w", err)
		}
		if to != "new" {
			id, err := strconv.ParseUint(to, 10, 32)
			if err != nil {
				return plan, fmt.Errorf("--to must be the id of a shard or \"new\", not %q", to)
			}
			reshard.To = new(uint32(id))
		}
		return c.admin.Reshard(ctx, reshard, mode)
	})
	cmd.Flags().StringVar(&slotList, "slots", "", "slots and ranges of slots, with commas between them")
	cmd.Flags().StringVar(&to, "to", "", `id of the shard to move them to, or "new"`)
	_ = errors.Join(cmd.MarkFlagRequired("slots"), cmd.MarkFlagRequired("to")) // Both exist.
	return cmd
}

func (c *adminCLI) rebalanceCommand() *cobra.Command {
	var rebalance api.Rebalance
	cmd := &cobra.Command{
		Use:     "rebalance [--shards N]",
		Short:   "Even out slots, copies and leaders",
		Long:    "Even out slots, copies and leaders, moving as little as possible. --shards adds or retires shards.",
		Example: "  flotilla cluster rebalance --shards 6",
	}
	cmd.Flags().IntVar(&rebalance.Shards, "shards", 0, "number of shards to end with (default: as many as now)")
	return c.changeCommand(cmd, api.JobDone, func(ctx context.Context, _ []string, mode client.Mode) (api.Plan, error) {
		if cmd.Flags().Changed("shards") && rebalance.Shards < 1 {
			return api.Plan{}, errors.New("--shards must be at least 1")
		}
		return c.admin.Rebalance(ctx, rebalance, mode)
	})
}

func (c *adminCLI) removeNodeCommand() *cobra.Command {
	return c.changeCommand(&cobra.Command{
		Use:   "remove-node NODE",
		Short: "Drain a live node, or replace a dead one",
		Long: "Take a node out of the cluster for good, once its copies have been rebuilt on the others.\n" +
			"A live node then stops by itself, and its data folder cannot be used again.\n" + nodeNaming,
		Example: "  flotilla cluster remove-node 127.0.0.1:7004",
		Args:    oneArg("NODE"),
	}, api.JobDone, func(ctx context.Context, args []string, mode client.Mode) (api.Plan, error) {
		return c.admin.RemoveNode(ctx, args[0], mode)
	})
}

func (c *adminCLI) failoverCommand() *cobra.Command {
	var to string
	cmd := c.changeCommand(&cobra.Command{
		Use:     "failover SHARD [--to NODE]",
		Short:   "Hand over the leadership of a shard",
		Long:    "Hand over the leadership of a shard to another of its replicas.\n" + nodeNaming,
		Example: "  flotilla cluster failover 1 --to 127.0.0.1:7003",
		Args:    oneArg("SHARD"),
	}, api.JobDone, func(ctx context.Context, args []string, mode client.Mode) (api.Plan, error) {
		id, err := strconv.ParseUint(args[0], 10, 32)
		if err != nil {
			return api.Plan{}, fmt.Errorf("SHARD must be the id of a shard, not %q", args[0])
		}
		return c.admin.Failover(ctx, api.Failover{Shard: uint32(id), To: to}, mode)
	})
	cmd.Flags().StringVar(&to, "to", "", "the `NODE` that should lead (default: the best placed)")
	return cmd
}

func (c *adminCLI) cancelCommand() *cobra.Command {
	return c.changeCommand(&cobra.Command{
		Use:     "cancel JOB",
		Short:   "End a job cleanly",
		Long:    "End a job. Moves in progress are rolled back, and slots that have been handed over stay where they are.",
		Example: "  flotilla cluster cancel 3",
		Args:    oneArg("JOB"),
	}, api.JobCancelled, func(ctx context.Context, args []string, mode client.Mode) (api.Plan, error) {
		id, err := strconv.ParseUint(args[0], 10, 64)
		if err != nil {
			return api.Plan{}, fmt.Errorf("JOB must be the id of a job, not %q", args[0])
		}
		return c.admin.Cancel(ctx, id, mode)
	})
}

func oneArg(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one %s, as in: %s", cmd.Name(), name, strings.TrimSpace(cmd.Example))
		}
		return nil
	}
}
