package conn

import (
	"cmp"
	"strings"
	"time"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/hub"
)

const (
	errNoAuth    resp.Error = "NOAUTH Authentication required."
	errWrongPass resp.Error = "WRONGPASS invalid username-password pair or user is disabled."
	errHelloAuth resp.Error = "NOAUTH HELLO must be called with the client already authenticated, otherwise the " +
		"HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time"
)

func init() {
	register(map[string]handler{
		"auth": {run: (*Conn).auth},
		"acl|whoami": {run: func(c *Conn, _ [][]byte) error {
			c.out.BulkString(c.user.Name)
			return nil
		}},
	})
}

// login says who a connection is. Its goroutine sets user under c.mu.
type login struct {
	user     *acl.User  // Nil until the node knows the users.
	users    *acl.Users // Those that user was taken from.
	loggedIn bool
	since    time.Time // When it last had to start logging in, if after it was made.
}

// logInAs changes the connection's user.
func (c *Conn) logInAs(users *acl.Users, name string, loggedIn bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.users, c.user, c.loggedIn = users, users.Get(name), loggedIn
	if !c.stranger.Swap(!loggedIn && !needsNoPassword(c.user)) {
		c.since = time.Now()
	}
}

// strangerFor returns how long a connection that must log in has had to.
func (c *Conn) strangerFor() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(cmp.Or(c.since, c.born))
}

// logOut makes the connection the default user's, logged in if that needs no password.
func (c *Conn) logOut() {
	users := c.backend.cluster.Users()
	c.logInAs(users, acl.DefaultName, needsNoPassword(users.Get(acl.DefaultName)))
}

func needsNoPassword(u *acl.User) bool { return u.Enabled && u.NoPassword }

// followUsers takes up a change of the users.
func (c *Conn) followUsers() {
	if c.backend == nil {
		return
	}
	if users := c.backend.cluster.Users(); users != c.users {
		c.logInAs(users, c.user.Name, c.loggedIn)
		c.enforce(*users) // Enforce may have come just before the connection subscribed or blocked.
	}
}

// scriptUser returns whose permissions a script must keep to, if anybody's.
func (c *Conn) scriptUser() *acl.User {
	if c.user.Unlimited() {
		return nil
	}
	return c.user
}

// authorize returns nil if the connection may run a command line.
func (c *Conn) authorize(command *spec.Command, args [][]byte) error {
	if c.followUsers(); c.stranger.Load() && !command.Has(spec.NoAuth) {
		return errNoAuth
	}
	if denial := c.user.Check(command, args); denial != nil {
		c.logDenial(denial)
		return denial.Reply()
	}
	return nil
}

// reauthorize returns nil if a queued command is still allowed.
func (c *Conn) reauthorize(cmd *fsm.Cmd) error {
	denial := c.user.Check(cmd.Spec, cmd.Args)
	if cmd.Spec.RunsScript() {
		cmd.User = c.scriptUser()
	}
	if denial == nil {
		return nil
	}
	c.logDenial(denial)
	return resp.Error("NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. " +
		"This command is no longer allowed for the following reason: no permission to " + map[acl.Reason]string{
		acl.NoCommand: "execute the command or subcommand",
		acl.NoKey:     "touch the specified keys",
		acl.NoChannel: "access one of the channels used as arguments",
	}[denial.Reason])
}

func (c *Conn) logDenial(denial *acl.Denial) {
	context := "toplevel"
	if denial.InScript {
		context = "lua"
	} else if c.transaction != nil {
		context = "multi"
	}
	c.show()
	c.admin.LogDenial(denial, context, strings.TrimSuffix(c.describe(), "\n"))
}

func (c *Conn) auth(args [][]byte) (err error) {
	switch {
	case len(args) > 3:
		return resp.ErrSyntax
	case len(args) == 3:
		err = c.authenticate(args[0], string(args[1]), args[2])
	case c.users.Get(acl.DefaultName).NoPassword:
		return resp.Error("ERR AUTH <password> called without any password configured for the default user. " +
			"Are you sure your configuration is correct?")
	default:
		err = c.authenticate(args[0], acl.DefaultName, args[1])
	}
	if err == nil {
		c.out.OK()
	}
	return err
}

func (c *Conn) authenticate(command []byte, name string, password []byte) error {
	if !c.users.Get(name).Accepts(string(password)) {
		c.logDenial(&acl.Denial{User: name, Reason: acl.NoLogin, Object: string(command)})
		return errWrongPass
	}
	c.logInAs(c.users, name, true)
	return nil
}

// userName is for any goroutine that holds c.mu.
func (c *Conn) userName() string {
	if c.user == nil {
		return acl.DefaultName
	}
	return c.user.Name
}

// Enforce brings the connections that are waiting into line with new users.
func (s *Server) Enforce(users acl.Users) {
	for _, c := range s.all() {
		c.enforce(users)
	}
}

// enforce closes the connection if its user is gone or may not have its subscriptions, and ends
// a blocking command that is forbidden. It is for any goroutine.
func (c *Conn) enforce(users acl.Users) {
	c.mu.Lock()
	u, waiting := users[c.userName()], c.suspension
	doomed := u == nil || !c.mayHearTopics(u)
	c.mu.Unlock()
	if doomed {
		c.kill()
	} else if waiting != nil && waiting.cmd.Spec != nil {
		if denial := u.Check(waiting.cmd.Spec, waiting.cmd.Args); denial != nil {
			waiting.cancel(denial.Reply())
		}
	}
}

// mayHearTopics is for a caller that holds c.mu.
func (c *Conn) mayHearTopics(u *acl.User) bool {
	for kind, topics := range c.topics {
		for name := range topics {
			if !u.MayHear([]byte(name), hub.Kind(kind) == hub.Pattern) {
				return false
			}
		}
	}
	return true
}
