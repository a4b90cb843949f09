// Package compat checks that Flotilla answers as Redis does, on the commands of package workload.
//
// Plain "go test" replays the transcripts in testdata, which were recorded from Redis, and checks
// that the datastore is deterministic. With the build tag "redis" it also compares against a live
// Redis. The flags -families, -seed and -commands choose the commands.
package compat

import (
	"fmt"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/wire"
	"github.com/flotilla-kv/flotilla/test/workload"
)

// A Target is a server that runs commands.
type Target interface {
	// Run returns a reply for each step. A command that can block acts as it does inside MULTI.
	Run(steps []workload.Step) ([]resp.Value, error)
}

// A Remote is a Target reached over TCP: Redis, or a node that leads the slots of the keys.
type Remote struct {
	conn    *wire.Conn
	session workload.Session
}

// Dial connects to a server.
func Dial(addr string) (*Remote, error) {
	conn, err := wire.Dial(addr)
	if err != nil {
		return nil, err
	}
	return &Remote{conn: conn, session: workload.Session{Proto: resp.RESP2}}, nil
}

// Close closes the connection.
func (r *Remote) Close() error { return r.conn.Close() }

// Run sends all the steps as one pipeline.
func (r *Remote) Run(steps []workload.Step) ([]resp.Value, error) {
	var pipeline [][]string
	places := make([]int, len(steps))
	for i, step := range steps {
		for _, c := range r.session.Reach(step.Session) {
			pipeline = append(pipeline, c)
		}
		if step.Command.CanBlock() {
			pipeline = append(pipeline, []string{"MULTI"}, step.Command, []string{"EXEC"})
		} else {
			pipeline = append(pipeline, step.Command)
		}
		places[i] = len(pipeline) - 1
	}
	all, err := r.conn.Pipeline(pipeline...)
	if err != nil {
		return nil, fmt.Errorf("no reply to %s: %w", brief(workload.Command(pipeline[min(len(all), len(pipeline)-1)])), err)
	}
	replies := make([]resp.Value, len(steps))
	for i, step := range steps {
		replies[i] = outsideMulti(step.Command, all[places[i]])
	}
	return replies, nil
}

// outsideMulti takes a blocking command's reply out of the transaction that it ran in.
func outsideMulti(c workload.Command, reply resp.Value) resp.Value {
	if len(reply.Items) == 1 && c.CanBlock() {
		return reply.Items[0]
	}
	return reply
}
