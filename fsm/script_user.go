package fsm

import (
	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/codec"
)

// Replicas learn of a change of users at different moments. So a script is followed in its
// entry by the permissions that it runs with, which are empty for a user who may do anything.

// maxParsedUsers is how many users' permissions a decoder remembers.
const maxParsedUsers = 256

func (e *Entry) user(u *acl.User) {
	if u == nil {
		e.Text("")
	} else {
		e.Text(u.Permissions())
	}
}

type parsedUsers map[string]*acl.User

func (p *parsedUsers) decode(r *codec.Reader) *acl.User {
	text := r.Bytes()
	if u := (*p)[string(text)]; u != nil || len(text) == 0 {
		return u
	}
	u, err := acl.Parse(string(text))
	if err != nil {
		r.Fail()
		return nil
	}
	if *p == nil || len(*p) >= maxParsedUsers {
		*p = parsedUsers{}
	}
	(*p)[string(text)] = u
	return u
}
