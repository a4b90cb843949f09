package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/client/api"
)

// WaitPatience is how long WaitJob goes on while no node answers, or none knows the job.
const WaitPatience = time.Minute

const pollInterval = 200 * time.Millisecond

// ErrJobCancelled marks the error of waiting for a job that ended as cancelled.
var ErrJobCancelled = errors.New("cancelled")

// WaitJob waits until a job has ended, and returns it as it was last seen. The error is nil only
// if the job is done. Job zero, that of a plan with nothing to wait for, is done at once.
//
// It calls progress, which may be nil, with each sight of the job: a few a second, the last
// included. Losing a node does not end the wait, which goes on through the others for up to
// WaitPatience without news. Ending the wait does not end the job.
func (a *Admin) WaitJob(ctx context.Context, id uint64, progress func(api.Job)) (api.Job, error) {
	if id == 0 {
		return api.Job{State: api.JobDone}, nil
	}
	last, heard := api.Job{ID: id}, time.Now()
	for {
		pollCtx, cancel := context.WithDeadline(ctx, heard.Add(a.patience+statusTimeout))
		job, err := a.pollJob(pollCtx, id)
		cancel()
		if err == nil {
			if last = job; progress != nil {
				progress(job)
			}
			heard = time.Now()
		}
		switch {
		case last.State == api.JobDone:
			return last, nil
		case last.State == api.JobCancelled:
			return last, fmt.Errorf("job %d was %w", id, ErrJobCancelled)
		case a.interruption(ctx) != nil:
			return last, a.interruption(ctx)
		case errors.Is(err, ErrDenied):
			return last, err
		case err != nil && time.Since(heard) >= a.patience:
			return last, fmt.Errorf("no news of job %d for %s: %w", id, a.patience, err)
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
		}
	}
}

// pollJob asks one node for a job. If that node may be lagging or cut off, and so might never
// learn of the job's end, another is asked the next time.
func (a *Admin) pollJob(ctx context.Context, id uint64) (api.Job, error) {
	status, addr, err := a.reach(ctx)
	if err != nil {
		return api.Job{}, err
	}
	i := slices.IndexFunc(status.Jobs, func(job api.Job) bool { return job.ID == id })
	if i < 0 || status.Control.Leader == "" {
		a.nodes.demote(addr)
	}
	if i < 0 {
		return api.Job{}, fmt.Errorf("%s knows no such job", addr)
	}
	return status.Jobs[i], nil
}
