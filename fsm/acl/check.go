package acl

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/glob"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

// maxMatchSteps bounds the work of matching one pattern with one name. Past it, they do not match.
const maxMatchSteps = 1 << 28

// A Reason says what a user lacked. Of two, the greater is the more telling.
type Reason uint8

// The reasons.
const (
	NoCommand Reason = iota + 1
	NoKey
	NoLogin
	NoChannel
)

// String returns the reason as ACL LOG has it.
func (r Reason) String() string {
	return [...]string{NoCommand: "command", NoKey: "key", NoLogin: "auth", NoChannel: "channel"}[r]
}

// A Denial says why a user may not run a command.
type Denial struct {
	User       string
	Reason     Reason
	Object     string // The command, key or channel.
	InScript   bool
	sortOption string // Set if it is SORT that could read keys which it does not name.
	place      int    // Of the key or channel, among the command's.
}

// Explain returns the denial in Redis's words. Only a verbose one names the key or channel.
func (d *Denial) Explain(verbose bool) string {
	switch {
	case d.sortOption != "":
		return d.sortOption + " option of SORT denied due to insufficient ACL permissions."
	case d.Reason == NoCommand:
		return fmt.Sprintf("User %s has no permissions to run the '%s' command", d.User, d.Object)
	case verbose:
		return fmt.Sprintf("User %s has no permissions to access the '%s' %s", d.User, d.Object, d.Reason)
	}
	return "No permissions to access a " + d.Reason.String()
}

// Reply returns the error that the command gets.
func (d *Denial) Reply() resp.Error {
	switch {
	case d.sortOption != "":
		return resp.Error("ERR " + d.Explain(false))
	case d.InScript:
		return resp.Error("ERR ACL failure in script: " + d.Explain(false))
	}
	return resp.Error("NOPERM " + d.Explain(false))
}

// Check returns why the user may not run a command line, or nil.
func (u *User) Check(command *spec.Command, args [][]byte) *Denial {
	if u.unlimited {
		return nil
	}
	worst := Denial{Reason: NoCommand, Object: command.Name}
	for i := range u.Selectors {
		d := u.Selectors[i].check(command, args)
		if d.Reason == 0 {
			return nil
		} else if d.Reason > worst.Reason || (d.Reason == worst.Reason && d.place > worst.place) {
			worst = d
		}
	}
	worst.User = u.Name
	return &worst
}

// Steps estimates the work of Check, as that of trying every pattern on every argument.
func (u *User) Steps(args [][]byte) int { return len(u.permissions) * len(args) }

// MayHear reports whether the user may subscribe to a channel, or to a pattern.
func (u *User) MayHear(name []byte, isPattern bool) bool {
	return slices.ContainsFunc(u.Selectors, func(s Selector) bool { return s.allowsChannel(name, isPattern) })
}

// check returns a denial without a reason if the selector allows the command line.
func (s *Selector) check(command *spec.Command, args [][]byte) Denial {
	if !s.allowed[command.ID] && !command.Has(spec.NoAuth) &&
		(len(args) < 2 || !slices.ContainsFunc(s.firstArgs[command], func(arg string) bool { return spec.Is(args[1], arg) })) {
		return Denial{Reason: NoCommand, Object: command.Name}
	}
	if !s.allKeys {
		for i, use := range command.KeyUses(args) {
			if use.Flags&spec.NotKey == 0 && !s.allowsKey(use.Key, accessOf(use.Flags)) {
				return Denial{Reason: NoKey, Object: string(use.Key), place: i}
			}
		}
	}
	var channels [][]byte
	switch command.Name {
	case "sort", "sort_ro":
		return s.checkSort(args)
	case "flotilla|load", "flotilla|endload", "flotilla|apply", "flotilla|endapply":
		if !s.allowsEveryKey(read | write) { // They change keys that they do not name.
			return Denial{Reason: NoKey, Object: "*"}
		}
	case "publish", "spublish":
		channels = args[1:min(2, len(args))]
	case "subscribe", "ssubscribe", "psubscribe":
		channels = args[1:]
	}
	for i, channel := range channels {
		if !s.allowsChannel(channel, command.Name == "psubscribe") {
			return Denial{Reason: NoChannel, Object: string(channel), place: i}
		}
	}
	return Denial{}
}

// checkSort allows patterns that form keys only if the selector may read every key.
func (s *Selector) checkSort(args [][]byte) Denial {
	if s.allowsEveryKey(read) {
		return Denial{}
	}
	for i := 2; i+1 < len(args); i++ {
		switch option := args[i]; {
		case spec.Is(option, "get"), spec.Is(option, "by") && bytes.IndexByte(args[i+1], '*') >= 0:
			return Denial{Reason: NoKey, Object: string(args[i+1]), sortOption: string(bytes.ToUpper(option))}
		case spec.Is(option, "by"), spec.Is(option, "store"):
			i++
		}
	}
	return Denial{}
}

func accessOf(flags spec.KeyFlag) (ways access) {
	if flags&spec.Access != 0 {
		ways |= read
	}
	if flags&(spec.Insert|spec.Update|spec.Delete) != 0 {
		ways |= write
	}
	return ways
}

func (s *Selector) allowsKey(key []byte, ways access) bool {
	return s.allKeys || slices.ContainsFunc(s.keys, func(k keyPattern) bool { return k.access&ways == ways && matches(k.pattern, key) })
}

func (s *Selector) allowsEveryKey(ways access) bool {
	return s.allKeys || slices.ContainsFunc(s.keys, func(k keyPattern) bool { return k.access&ways == ways && string(k.pattern) == "*" })
}

// allowsChannel allows a pattern only if it is one of the selector's, letter for letter.
func (s *Selector) allowsChannel(name []byte, isPattern bool) bool {
	return s.allChannels || slices.ContainsFunc(s.channels, func(allowed []byte) bool {
		return (isPattern && bytes.Equal(allowed, name)) || (!isPattern && matches(allowed, name))
	})
}

func matches(pattern, name []byte) bool {
	matched, used := glob.MatchWithin(pattern, name, maxMatchSteps)
	return matched && used <= maxMatchSteps
}
