package acl

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/spec"
)

// stored returns the user that ACL SETUSER would store.
func stored(rules ...string) (*User, error) {
	users, err := Users{}.With(NewEdit("u", rules...))
	return users["u"], err
}

// lacks returns why a user with some rules may not run a line, or zero.
func lacks(t *testing.T, rules, line string) Reason {
	u, err := stored(strings.Fields(rules)...)
	require.NoError(t, err)
	args := bytes.Fields([]byte(line))
	if denial := u.Check(spec.Lookup(args), args); denial != nil {
		return denial.Reason
	}
	return 0
}

func TestOneSelectorMustAllowAllOfACommand(t *testing.T) {
	for _, c := range []struct {
		rules, line string
		want        Reason
	}{
		{"", "get a", NoCommand},
		{"", "auth password", 0},
		{"+@read ~a*", "mget a1 a2", 0},
		{"+@read ~a*", "mget a1 b", NoKey},
		{"+@read ~*", "eval_ro script 0", NoCommand},
		{"+@all -config|set", "config get x", 0},
		{"+@all -config|set", "config set x y", NoCommand},
		{"+select|1", "select 1", 0},
		{"+select|1", "select 2", NoCommand},
		{"+@all %R~a %W~b", "copy a b", 0},
		{"+@all %R~a %W~b", "copy b a", NoKey},
		{"+@all %W~a", "set a 1 get", NoKey},
		{"+mget ~a (+mget ~b)", "mget b", 0},
		{"+mget ~a (+mget ~b)", "mget a b", NoKey},
		{"+sort ~a*", "sort a by nosort", 0},
		{"+sort ~a*", "sort a by a*", NoKey},
		{"+sort ~a*", "sort a store b", NoKey},
		{"+sort ~a %R~*", "sort a get b*", 0},
		{"+@all &a*", "subscribe a1 b", NoChannel},
		{"+@all &a*", "psubscribe a*", 0},
		{"+@all &a*", "psubscribe a1*", NoChannel},
	} {
		assert.Equal(t, c.want, lacks(t, c.rules, c.line), "%s: %s", c.rules, c.line)
	}
}

func TestAnImportNeedsAdminRightsAndEveryKey(t *testing.T) {
	for _, line := range []string{"load a id 0 piece x", "endload a id", "apply a 1 0 del {a}other", "endapply a 1"} {
		line = "flotilla " + line
		assert.Equal(t, NoCommand, lacks(t, "~* +@write +@keyspace", line), line)
		assert.Equal(t, NoCommand, lacks(t, "~* +@all -@admin", line), line)
		assert.Equal(t, NoKey, lacks(t, "~a +@all", line), line)
		assert.Zero(t, lacks(t, "~* +@admin", line), line)
	}
}

func TestOnlyAnEnabledUsersPasswordsAreAccepted(t *testing.T) {
	for rules, want := range map[string]bool{
		"on >a >b": true, "on nopass": true, "on #" + Hash("a"): true,
		">a": false, "on": false, "on >a >b <a": false, "on nopass >b": false, "on >" + Hash("a"): false,
	} {
		u, err := stored(strings.Fields(rules)...)
		require.NoError(t, err)
		assert.Equal(t, want, u.Accepts("a"), rules)
	}
}

// A replica stops at an entry whose script has permissions that it cannot read.
func TestThePermissionsOfTheLargestUserCanBeRead(t *testing.T) {
	small, err := stored("on", "~")
	require.NoError(t, err)
	pattern := "~" + strings.Repeat("k", MaxUserBytes-len(small.String()))
	largest, err := stored("on", pattern)
	require.NoError(t, err)
	_, err = Parse(largest.Permissions())
	require.NoError(t, err)
	_, err = stored("on", pattern+"k")
	assert.ErrorIs(t, err, errUserTooBig)
}

// Each line of the input is a rule.
func FuzzAUserReadsBackAsItWasStored(f *testing.F) {
	for _, seed := range []string{
		"on\n>a b\n~k*\n%R~r\n%W~r\n&c\n+@all\n-@dangerous\n+config|get", "+select|0\n-@fast\n+select|1\n+get\n-get\n+@string",
		"%R~*\n%W~*\n~k", "(+get\n~a)\n(allkeys &*)\n()", "(~a) +get)", "+debug|x +get", "nopass\nreset\n~\xff",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rules string) {
		u, err := stored(strings.Split(rules, "\n")...)
		if err != nil {
			return
		}
		lines, err := Users{"u": u}.Store()
		require.NoError(t, err)
		users, err := lines.Load()
		require.NoError(t, err)
		require.Equal(t, u.String(), users["u"].String())
		inScript, err := Parse(u.Permissions())
		require.NoError(t, err)
		for _, again := range []*User{users["u"], inScript} {
			require.Equal(t, u.Permissions(), again.Permissions())
			require.Len(t, again.Selectors, len(u.Selectors))
			for i, s := range u.Selectors {
				require.Equal(t, s.allowed, again.Selectors[i].allowed)
				require.Equal(t, s.keys, again.Selectors[i].keys)
				require.Len(t, again.Selectors[i].firstArgs, len(s.firstArgs))
			}
		}
	})
}
