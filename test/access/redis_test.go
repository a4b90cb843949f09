//go:build redis

package access

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/workload"
)

// A pair is a connection to Redis and one to a node.
func pair(t *testing.T) func(args ...string) {
	theirs := as(t, oracle.Start(t, oracle.Redis74).Addr)
	ours := as(t, harness.Start(t, harness.Config{Nodes: 1, Shards: 1, Standalone: true}).Nodes[0].StandaloneAddr)
	varying := regexp.MustCompile(`(?s)(age-seconds|timestamp-created|timestamp-last-updated|\nid|version)\r\n(\$\d+\r\n)?[^\r]*|client-info\r\n\$\d+\r\n[^\r]*`)
	return func(args ...string) {
		t.Helper()
		want, err := theirs.Do(args...)
		require.NoError(t, err)
		got, err := ours.Do(args...)
		require.NoError(t, err)
		require.Equal(t, varying.ReplaceAllString(string(want.Raw), ""), varying.ReplaceAllString(string(got.Raw), ""), "%q", args)
	}
}

func TestACLCommandsAnswerAsRedisDoes(t *testing.T) {
	both := pair(t)
	for line := range strings.Lines(`ACL LIST
		ACL WHOAMI
		AUTH x
		AUTH default x
		AUTH a b c
		ACL GETUSER nobody
		ACL DELUSER default
		ACL CAT junk
		ACL CAT a b
		ACL GENPASS 0
		ACL GENPASS x
		ACL GENPASS 1 2
		ACL LOG x
		ACL DRYRUN nobody GET k
		ACL DRYRUN default junk
		ACL DRYRUN default GET
		ACL SETUSER u on >p ~k* &c* +@read +multi +exec +discard +publish +subscribe +eval +acl|whoami +acl|log
		ACL LIST
		ACL USERS
		AUTH u wrong
		AUTH nobody p
		HELLO 2 AUTH u wrong
		AUTH u p
		ACL WHOAMI
		GET other
		GET other
		SET k v
		PUBLISH other x
		SUBSCRIBE c1 other
		CLIENT LIST
		MULTI
		GET other
		EXEC
		EVAL redis.call('get','other') 0
		EVAL redis.call('set','k','v') 0
		EVAL redis.acl_check_cmd('get') 0
		ACL LOG 2
		HELLO 3 AUTH default x
		ACL GETUSER u
		ACL GETUSER nobody
		ACL LOG RESET
		ACL LOG
		CONFIG SET requirepass p
		ACL LIST
		RESET
		GET k
		EXEC
		junk
		GET
		HELLO 3
		AUTH wrong
		AUTH p
		ACL LOG -1
		ACL LOG
		CLIENT KILL USER nobody
		CLIENT KILL USER u
		ACL DELUSER u u nobody
		ACL SETUSER default resetkeys ~k
		SORT k BY other*
		SORT k BY nosort GET #
		SORT k BY nosort`) {
		both(strings.Fields(line)...)
	}
}

func randomRule(r *rand.Rand, commands []*spec.Command) string {
	pick := func(words ...string) string { return words[r.IntN(len(words))] }
	key := pick("{t}*", "{t}s*", "{t}[hl]*", "*0", "*1", "other")
	switch r.IntN(12) {
	case 0:
		return pick("on", "OFF", "nopass", "resetpass", ">a", ">b", "<a", "#"+acl.Hash("b"), "!"+acl.Hash("a"), "#abc", "skip-sanitize-payload", "reset", "")
	case 1:
		return pick("allkeys", "~*", "%R~*", "resetkeys", "allchannels", "resetchannels", "allcommands", "nocommands", "clearselectors", "+@all", "+@ALL", "-@all")
	case 2, 3:
		return pick("~", "~", "%R~", "%W~", "%rw~", "%~", "%X~", "%RR~", "~ ") + key
	case 4:
		return "&" + pick("*", "news", "n*", "a b")
	case 5, 6, 7:
		return pick("+@", "+@", "-@") + pick(append(slices.DeleteFunc(acl.CategoryNames(), func(n string) bool { return n == "bloom" }), "junk")...)
	case 8:
		return pick("+select|0", "+GET|{t}strings0", "-get|x", "+config|junk", "+config|get|x", "+get|", "+junk", "-debug", "+module|load", "junk", "(", ")")
	case 9:
		return "(" + randomRule(r, commands) + " +@all " + pick("~", "%R~", "%W~") + key + ")"
	}
	return pick("+", "-") + commands[r.IntN(len(commands))].Name
}

// judgedAlike leaves out three cases. Redis judges SORT's patterns only as it runs, guesses at the
// keys of a line that cannot run, and overlooks the key of a PFMERGE that has no sources.
func judgedAlike(args [][]byte) bool {
	command, err := spec.Resolve(args)
	return err == nil && !strings.HasPrefix(command.Name, "sort") && (command.Keys == nil || command.KeyUses(args) != nil) &&
		(command.Name != "pfmerge" || len(args) > 2)
}

func TestRandomRulesDecideAsRedisDoes(t *testing.T) {
	both, r := pair(t), rand.New(rand.NewPCG(1, 2))
	families, err := workload.Select("")
	require.NoError(t, err)
	stream := workload.NewStream(workload.Options{Seed: 1, Families: slices.DeleteFunc(families, func(f *workload.Family) bool { return f.Oracle != workload.Redis74 })})
	commands := slices.DeleteFunc(spec.Listed(false), func(c *spec.Command) bool {
		return c.Categories&spec.CatBloom != 0 || strings.HasPrefix(c.Name, "flotilla") || c.Name == "delex"
	})
	decided := 0
	for range 1500 {
		set := []string{"ACL", "SETUSER", "u"}
		for range 1 + r.IntN(3) {
			set = append(set, randomRule(r, commands))
		}
		both(set...)
		both("ACL", "GETUSER", "u")
		both("ACL", "LIST")
		both("ACL", "DRYRUN", "u", []string{"PUBLISH", "SPUBLISH", "SUBSCRIBE", "PSUBSCRIBE"}[r.IntN(4)], []string{"news", "n*"}[r.IntN(2)], "now")
		for range 10 {
			for _, step := range stream.Next() {
				if judgedAlike(step.Command.Bytes()) {
					both(append([]string{"ACL", "DRYRUN", "u"}, step.Command...)...)
					decided++
				}
			}
		}
	}
	assert.Greater(t, decided, 10_000)
}
