package traffic

import (
	"errors"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/chaos/check"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/linear"
)

// A consumer waits this long for a job, in seconds and in milliseconds.
const (
	blockSeconds = "0.1"
	blockMillis  = "100"
)

// queues is the workload of three kinds of job queue.
type queues struct {
	popped  linear.Keys // Lists, with BLPOP.
	moved   linear.Keys // Lists, with BLMOVE to a list of jobs in progress, and LREM from that.
	streams linear.Keys // With XREADGROUP and XACK.
}

func inProgress(key string) string { return key + "/claimed" }

func (w *queues) join(c *client) func(tag string) {
	return func(tag string) {
		produce := !c.readOnly && c.random.IntN(4) > 0
		switch c.random.IntN(3) {
		case 0:
			w.usePopped(queue{c, &w.popped, w.popped.Current(tag + "popped")}, produce)
		case 1:
			w.useMoved(queue{c, &w.moved, w.moved.Current(tag + "moved")}, produce)
		default:
			w.useStream(queue{c, &w.streams, w.streams.Current(tag + "stream")}, produce)
		}
	}
}

// A queue is a client's hold on one.
type queue struct {
	*client
	keys *linear.Keys
	key  string
}

// send records an operation on a job that is known beforehand.
func (q queue) send(kind check.QueueKind, job string, command ...string) {
	attempt, r := q.attempt(q.keys, q.key, q.once(q.key, command...))
	missing := kind == check.Finish && r.Fate == harness.Answered && r.Reply.Int() != 1
	record(q.client, &q.history.Queues, check.QueueOp{Attempt: attempt, Kind: kind, Jobs: []string{job}, Missing: missing})
}

// receive records an operation whose reply names the jobs.
func (q queue) receive(kind check.QueueKind, try func() harness.Result, jobsIn func(resp.Value) []string) (r harness.Result, jobs []string) {
	attempt, r := q.attempt(q.keys, q.key, try)
	if r.Fate == harness.Answered && !r.Reply.Null {
		jobs = jobsIn(r.Reply)
	}
	record(q.client, &q.history.Queues, check.QueueOp{Attempt: attempt, Kind: kind, Jobs: jobs})
	return r, jobs
}

func (q queue) push() {
	job := q.unique()
	q.send(check.Put, job, "RPUSH", q.key, job)
}

func (*queues) usePopped(q queue, produce bool) {
	if produce {
		q.push()
		return
	}
	q.receive(check.Pop, q.once(q.key, "BLPOP", q.key, blockSeconds), func(reply resp.Value) []string { return texts(reply)[1:] })
}

func (*queues) useMoved(q queue, produce bool) {
	if produce {
		q.push()
		return
	}
	claim := q.once(q.key, "BLMOVE", q.key, inProgress(q.key), "LEFT", "RIGHT", blockSeconds)
	_, jobs := q.receive(check.Claim, claim, func(reply resp.Value) []string { return []string{string(reply.Text)} })
	for _, job := range jobs {
		q.send(check.Finish, job, "LREM", inProgress(q.key), "1", job)
	}
}

func (*queues) useStream(q queue, produce bool) {
	if produce {
		job := q.unique()
		q.send(check.Put, job, "XADD", q.key, "*", "job", job)
		return
	}
	claim := func() harness.Result {
		results := q.Try(q.key, q.createGroup(), q.readGroup("COUNT", "2", "BLOCK", blockMillis, "STREAMS", q.key, ">"))
		if results[1].Code() == "NOGROUP" && results[0].Fate != harness.Answered {
			results[1].Fate = harness.Refused
		}
		return results[1]
	}
	r, jobs := q.receive(check.Claim, claim, streamJobs)
	for i, job := range jobs {
		q.send(check.Finish, job, "XACK", q.key, "group", string(streamEntries(r.Reply)[i].Items[0].Text))
	}
}

// createGroup returns a command that fails harmlessly once the group exists.
func (q queue) createGroup() []string {
	return []string{"XGROUP", "CREATE", q.key, "group", "0", "MKSTREAM"}
}

// readGroup returns a command for the one consumer that all clients act as.
func (queue) readGroup(args ...string) []string {
	return append([]string{"XREADGROUP", "GROUP", "group", "consumer"}, args...)
}

func streamEntries(reply resp.Value) []resp.Value { return reply.Items[0].Items[1].Items }

func streamJobs(reply resp.Value) (jobs []string) {
	for _, entry := range streamEntries(reply) {
		if fields := texts(entry.Items[1]); len(fields) == 2 { // One that is pending but gone has none.
			jobs = append(jobs, fields[1])
		}
	}
	return jobs
}

func (w *queues) audit(c *client) error {
	readLists := func(keys *linear.Keys) error {
		return readEach(keys, func(key string) harness.Result {
			r, _ := queue{c, keys, key}.receive(check.Audit, func() harness.Result {
				return c.Transact(key, []string{"LRANGE", key, "0", "-1"}, []string{"LRANGE", inProgress(key), "0", "-1"})
			}, func(both resp.Value) []string { return slices.Concat(texts(both.Items[0]), texts(both.Items[1])) })
			return r
		})
	}
	// All that a stream still owes is claimed, and then read from the pending list.
	readStream := func(key string) harness.Result {
		q := queue{c, &w.streams, key}
		r, _ := q.receive(check.Audit, func() harness.Result {
			return c.Transact(key, q.createGroup(), q.readGroup("STREAMS", key, ">"), q.readGroup("STREAMS", key, "0"))
		}, func(all resp.Value) []string { return streamJobs(all.Items[2]) })
		return r
	}
	return errors.Join(readLists(&w.popped), readLists(&w.moved), readEach(&w.streams, readStream))
}
