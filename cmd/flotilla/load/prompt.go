package load

import (
	"context"
	"io"
	"sync"
	"time"
)

// promptInterval is the silence after which a master is prompted.
const promptInterval = 2 * time.Millisecond

// WaitAOF is a Trailer that has Redis wait until the writes are on its disk and on a replica's.
var WaitAOF = Parse("WAITAOF 1 1 0")

// AskForAcks is a Prompt that ends the stalls of Redis's WAITAOF.
//
// A WAITAOF makes the master ask its replicas how far they have synced. A replica gets the question
// along with the write, and answers before it syncs that. It speaks again only when it is asked
// again, or after a second. So one client's wait is ended by the next client's, and once all are
// waiting, nobody asks. A WAIT that cannot be met asks too, and changes nothing.
var AskForAcks = Parse("WAIT 1000 1")

// prompt sends op to each master that has fallen silent, until stop, which must be called even
// after an error. It does not wait for replies, as an idle Redis is late with its timeouts.
func (r *round) prompt(keys Keys, op Op) (stop func(), err error) {
	ctx, cancel := context.WithCancel(keys.ctx)
	var tasks sync.WaitGroup
	stop = func() { cancel(); tasks.Wait() }
	conns := make([]*conn, len(r.lanes))
	for i := range conns {
		c, err := dial(ctx, keys.shares[i].Endpoint)
		if err != nil {
			return stop, err
		}
		conns[i] = c
		context.AfterFunc(ctx, func() { _ = c.Close() })
		if err := c.SetDeadline(time.Time{}); err != nil {
			return stop, err
		}
		tasks.Go(func() { _, _ = io.Copy(io.Discard, c) })
	}
	tasks.Go(func() {
		request, seen := compile(op).tail, make([]int64, len(conns))
		for ; ctx.Err() == nil; time.Sleep(promptInterval) {
			for i, c := range conns {
				answers := r.lanes[i].answers.Load()
				if answers == seen[i] {
					_, _ = c.Write(request) // If the master has gone, its clients say so.
				}
				seen[i] = answers
			}
		}
	})
	return stop, nil
}
