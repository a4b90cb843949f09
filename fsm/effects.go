package fsm

import (
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
)

// Want says which classes of events somebody listens to, so that their notices are gathered.
func (x *executor) Want(classes keyspace.Classes) { x.ctx.Keys.Wanted = classes }

// Notices returns those of the last Read, until the next.
func (rd *Reader) Notices() []keyspace.Notice { return rd.ctx.Keys.Notices }

// Walk visits the outcome's changes, notices and messages in the order that they came about.
func (o *Outcome) Walk(event func(*keyspace.Change), message func(*commands.Message)) {
	changes, notices, messages := o.Changes, o.Notices, o.Messages
	for place := 0; ; place++ {
		for ; len(messages) > 0 && messages[0].Place <= place; messages = messages[1:] {
			message(&messages[0])
		}
		switch {
		case len(notices) > 0 && notices[0].Place <= place:
			event(&notices[0].Change)
			notices = notices[1:]
		case len(changes) > 0:
			event(&changes[0])
			changes = changes[1:]
		default:
			return
		}
	}
}
