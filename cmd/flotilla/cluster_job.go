package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
)

// A submitter checks a command's arguments, and asks the cluster for its change.
type submitter func(ctx context.Context, args []string, mode client.Mode) (api.Plan, error)

// An outcome is what a change prints with --json.
type outcome struct {
	DryRun bool     `json:"dry_run"`
	Plan   api.Plan `json:"plan"`
	// Job is the job as it was last seen, or nil if none was.
	Job *api.Job `json:"job"`
}

// changeCommand makes cmd submit a change, and succeed if its job ends in the state goal.
func (c *adminCLI) changeCommand(cmd *cobra.Command, goal api.JobState, submit submitter) *cobra.Command {
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "print the plan and change nothing")
	cmd.Flags().BoolVar(&c.noWait, "no-wait", false, "return once the job has started")
	return c.command(cmd, func(ctx context.Context, args []string) error {
		plan, err := submit(ctx, args, client.Mode(c.dryRun))
		if errors.Is(err, client.ErrUncertain) {
			return fmt.Errorf("%w; before trying again, see: %s", err, c.commandLine("jobs"))
		}
		if err != nil {
			return err
		}
		result := outcome{DryRun: c.dryRun, Plan: plan}
		result.Plan.Steps = append([]string{}, plan.Steps...) // No steps are [], not null.
		c.announce(plan)
		if plan.Job != 0 && !c.noWait {
			result.Job, err = c.follow(ctx, plan.Job, goal)
		}
		if c.asJSON {
			err = errors.Join(err, printJSON(c.out, result))
		}
		return err
	})
}

// commentary returns where the plan and progress go. With --json only a person needs them.
func (c *adminCLI) commentary() io.Writer {
	switch {
	case !c.asJSON:
		return c.out
	case terminalWidth(c.errOut) > 0:
		return c.errOut
	}
	return io.Discard
}

func (c *adminCLI) commandLine(subcommand string) string {
	return fmt.Sprintf("flotilla cluster %s %s", subcommand, &c.to)
}

func (c *adminCLI) announce(plan api.Plan) {
	p := newPage(c.commentary())
	if len(plan.Steps) > 0 {
		p.line("Plan:")
		p.list(plan.Steps)
	}
	switch {
	case len(plan.Steps) == 0 && plan.Job == 0:
		p.line("There is nothing to do.")
	case c.dryRun:
		p.line("This was a dry run: nothing has changed.")
	case plan.Job == 0:
		p.line("Done.")
	case c.noWait:
		p.line("Job %d goes on in the cluster. To see it: %s", plan.Job, c.commandLine("jobs"))
	}
	_ = p.flush() // The change has been made, whether or not anybody reads of it.
}

// follow shows a job until it ends. It returns the last sight of it, if any.
func (c *adminCLI) follow(ctx context.Context, id uint64, goal api.JobState) (last *api.Job, err error) {
	meter := newMeter(c.commentary())
	job, err := c.admin.WaitJob(ctx, id, func(job api.Job) {
		last = &job
		meter.update(job)
	})
	meter.erase()
	switch {
	case job.State == goal:
		ending := append([]string{fmt.Sprintf("Job %d is %s", id, goal)}, jobFacts(job, 0)...)
		fmt.Fprintln(c.commentary(), printable(strings.Join(ending, ", "))+".")
		return last, nil
	case job.State == api.JobDone:
		return last, fmt.Errorf("job %d was done before it could be cancelled", id)
	case job.State == api.JobCancelled:
		return last, err
	case ctx.Err() == nil:
		return last, fmt.Errorf("%w; the job may still be running", err)
	case goal == api.JobCancelled:
		return last, fmt.Errorf("stopped waiting, but the cluster goes on cancelling job %d", id)
	}
	return last, fmt.Errorf("stopped waiting, but job %d goes on. To end it: %s", id, c.commandLine(fmt.Sprint("cancel ", id)))
}
