package route

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/slots"
)

// All of these but ErrUncertain mean that the request was certainly not applied.
const (
	ErrUncertain resp.Error = "UNCERTAIN the command may or may not have been applied"
	ErrCrossSlot resp.Error = "CROSSSLOT Keys in request don't hash to the same slot"
	ErrManySlots resp.Error = "CROSSSLOT Keys in request don't hash to the same slot, and the cluster has several shards: " +
		"give the keys a common hash tag, such as {user1}, or run the cluster with --shards 1"
	errDown      resp.Error = "CLUSTERDOWN The cluster is down"
	errDiskFull  resp.Error = "OOM command not allowed when the disk is nearly full"
	errAfterLoss resp.Error = "TRYAGAIN an earlier command for this slot had an unknown outcome"
	errLeftNode  resp.Error = "TRYAGAIN a shard of this node has moved to another"
)

// mayAddData picks the commands that a nearly full disk refuses. Unlike those that full memory
// does, they must be known before the log has grown by them, so any script that may write is one.
func mayAddData(cmd fsm.Cmd) bool {
	return cmd.Spec.Has(spec.DenyOOM) || slices.Contains([]string{"eval", "evalsha", "fcall"}, cmd.Spec.Name)
}

// Redis writes an IPv6 address without brackets.
var unbracket = strings.NewReplacer("[", "", "]", "")

func moved(slot uint16, addr string) error {
	if slot == fsm.NoSlot {
		return errLeftNode
	}
	return resp.Error(fmt.Sprintf("MOVED %d %s", slot, unbracket.Replace(addr)))
}

// refusals keeps a connection's commands in order across an error. Once a request has been
// refused, so are those for its slot that the client sent before it could know. Otherwise a
// client that resends the first would have them applied out of order.
type refusals struct {
	refused map[uint16]refusal
	fresh   bool  // Some refusal has no end yet.
	soonest int64 // The first of the ends.
}

type refusal struct {
	err   error
	until int64 // An offset in the connection's input, or unknownEnd.
}

const unknownEnd = math.MaxInt64

// refuse ends a step with an error.
func (r *refusals) refuse(s *step, err error) {
	s.outcome.Err, s.done = err, true
	if s.request.Slot == fsm.NoSlot {
		return
	}
	if errors.Is(err, ErrUncertain) {
		err = errAfterLoss
	}
	if r.refused == nil {
		r.refused, r.soonest = map[uint16]refusal{}, unknownEnd
	}
	slot := s.request.Slot
	if s.request.Spans {
		slot = everySlot
	}
	r.refused[slot], r.fresh = refusal{err, unknownEnd}, true
}

// everySlot stands for the slots of a request that spans several.
const everySlot = slots.Count

// earlierRefusal returns the error that a request gets because of one before it, or nil.
func (r *refusals) earlierRefusal(request *fsm.Request) error {
	if r.refused == nil {
		return nil
	}
	if request.Spans {
		for _, refused := range r.refused {
			return refused.err
		}
	}
	return cmp.Or(r.refused[request.Slot].err, r.refused[everySlot].err)
}

// HasNewRefusals reports whether RefuseUntil should be called before replies are sent.
func (r *refusals) HasNewRefusals() bool { return r.fresh }

// RefuseUntil makes the new refusals last until the input has been read up to an offset.
func (r *refusals) RefuseUntil(offset int64) {
	for slot, refused := range r.refused {
		r.refused[slot] = refusal{refused.err, min(refused.until, offset)}
	}
	r.fresh, r.soonest = false, min(r.soonest, offset)
}

// Forgivable reports whether a refusal ends at an offset of the input, or before.
func (r *refusals) Forgivable(offset int64) bool { return r.refused != nil && offset >= r.soonest }

// Forgive ends those refusals. The commands before offset must have been run.
func (r *refusals) Forgive(offset int64) {
	r.soonest = unknownEnd
	maps.DeleteFunc(r.refused, func(_ uint16, refused refusal) bool {
		if refused.until > offset {
			r.soonest = min(r.soonest, refused.until)
		}
		return refused.until <= offset
	})
	if len(r.refused) == 0 {
		r.refused = nil
	}
}
