package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-kv/flotilla/client/api"
)

func (c *adminCLI) statusCommand() *cobra.Command {
	return c.command(&cobra.Command{
		Use:   "status",
		Short: "Show the nodes, shards and running jobs",
		Long: "Show the nodes, shards and running jobs, and what is wrong if the cluster is not healthy.\n" +
			"It succeeds whenever the node answers.",
		Example: "  flotilla cluster status --addr 127.0.0.1:7002",
	}, func(ctx context.Context, _ []string) error {
		status, err := c.admin.Status(ctx)
		if err != nil {
			return err
		}
		return show(c, status, describeStatus)
	})
}

func describeStatus(p *page, status api.Status) {
	if status.Healthy {
		p.line("Cluster %s is healthy.", shortID(status.Cluster))
	} else {
		p.line("Cluster %s is not healthy:", shortID(status.Cluster))
		p.list(status.Problems)
	}
	p.line("")
	p.row("NODE", "ADDRESS", "ZONE", "STATE", "LEADS", "COPIES", "MEMORY")
	for _, n := range status.Nodes {
		state := "down"
		if n.Up {
			state = "up"
		}
		p.row(shortID(n.ID), n.Addr, n.Zone, state, n.Leads, n.Copies, size(n.Bytes))
	}
	p.line("")
	p.row("SHARD", "SLOTS", "LEADER", "KEYS", "MEMORY", "LAG", "REPLICAS")
	for _, s := range status.Shards {
		p.row(s.ID, s.Slots, cmp.Or(s.Leader, "none"), s.Keys, size(s.Bytes), s.Lag, strings.Join(s.Replicas, " "))
	}
	if running := slices.DeleteFunc(status.Jobs, func(job api.Job) bool { return job.State.Final() }); len(running) > 0 {
		p.line("")
		describeJobs(p, running)
	}
}

func (c *adminCLI) jobsCommand() *cobra.Command {
	return c.command(&cobra.Command{
		Use:     "jobs",
		Short:   "List the running jobs, and the latest that have ended",
		Example: "  flotilla cluster jobs --json",
	}, func(ctx context.Context, _ []string) error {
		jobs, err := c.admin.Jobs(ctx)
		if err != nil {
			return err
		}
		return show(c, append([]api.Job{}, jobs...), describeJobs) // No jobs are [], not null.
	})
}

func describeJobs(p *page, jobs []api.Job) {
	if len(jobs) == 0 {
		p.line("There are no jobs.")
		return
	}
	p.row("JOB", "STATE", "STARTED", "SUMMARY", "PROGRESS")
	for _, job := range jobs {
		p.row(job.ID, job.State, job.Started.Local().Format(time.DateTime), job.Summary, strings.Join(jobFacts(job, 0), ", "))
	}
}

func (c *adminCLI) checkCommand() *cobra.Command {
	return c.command(&cobra.Command{
		Use:   "check",
		Short: "Verify that every slot has one owner and that replicas agree",
		Long: "Verify that every slot has one owner, and compare digests of each shard's replicas at one log index.\n" +
			"It reads all the data, which can take minutes. It fails if it finds a problem.",
		Example: "  flotilla cluster check --addr 127.0.0.1:7002",
	}, func(ctx context.Context, _ []string) error {
		check, err := c.admin.Check(ctx)
		if err == nil {
			err = show(c, check, describeCheck)
		}
		if err == nil && !check.OK {
			err = errors.New("the check found problems")
		}
		return err
	})
}

func describeCheck(p *page, check api.Check) {
	p.row("SHARD", "SLOTS", "KEYS", "INDEX", "COPIES", "DIGEST")
	for _, s := range check.Shards {
		digests := slices.Compact(slices.Sorted(maps.Values(s.Digests)))
		if len(digests) > 1 {
			digests = nil
			for _, addr := range slices.Sorted(maps.Keys(s.Digests)) {
				digests = append(digests, addr+"="+s.Digests[addr])
			}
		}
		p.row(s.ID, s.Slots, s.Keys, s.Index, len(s.Digests), strings.Join(digests, " "))
	}
	p.line("")
	if check.OK {
		p.line("Every slot has one owner, and all replicas agree.")
	} else {
		p.line("Problems:")
		p.list(check.Problems)
	}
}
