package protocol

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/spec"
)

var junk = []string{"", "{t}a", "{t}b", "1", "2", "-1", "0.001", "*", "nan", "\x00\r\n", "9223372036854775808", "-9223372036854775808", "ID", "TYPE"}

// junkFor returns a command line of an arity that the command accepts.
func junkFor(command *spec.Command, random *rand.Rand) []string {
	args, count := strings.Split(command.Name, "|"), command.Arity
	if count < 0 {
		count = random.IntN(4) - count
	}
	for len(args) < count {
		args = append(args, junk[random.IntN(len(junk))])
	}
	return args
}

// A command whose keys are not found runs on no shard, so a success would be a lost write.
func TestACommandWhoseKeysAreNotFoundFails(t *testing.T) {
	c, random := dial(t, loneNode(t).Addr), rand.New(rand.NewPCG(1, 1))
	for _, command := range spec.Listed(false) {
		for try := 0; try < 200 && command.Scope == spec.ScopeSlot && len(command.Keys) > 0; try++ {
			args := junkFor(command, random)
			line := make([][]byte, len(args))
			for i, arg := range args {
				line[i] = []byte(arg)
			}
			if len(command.AppendKeys(nil, line)) == 0 {
				require.Regexp(t, "^-", render(c.call(args...)), "%q", args)
			}
		}
	}
}

func TestEveryCommandAnswersWhateverItsArguments(t *testing.T) {
	addr, random := loneNode(t).Addr, rand.New(rand.NewPCG(1, 1))
	for _, command := range spec.Listed(false) {
		if command.Name == "quit" || command.Name == "client|kill" || command.Name == "shutdown" { // Other tests have these.
			continue
		}
		c := dial(t, addr)
		for try := range 12 {
			args := junkFor(command, random)
			pipeline := [][]string{args}
			if try%3 == 0 || command.Has(spec.Blocking) || strings.HasPrefix(command.Name, "wait") {
				pipeline = [][]string{{"MULTI"}, args, {"EXEC"}}
			}
			for _, args := range slices.Concat(pipeline, [][]string{{"RESET"}, {"PING", "end"}}) {
				require.NoError(t, c.Send(args...))
			}
			answers := 0
			for reply := c.read(); reply != "$end"; reply, answers = c.read(), answers+1 {
				for _, failure := range []string{hungUp, "-UNCERTAIN", "does not run on a shard", "-ERR unknown command"} {
					require.NotContains(t, reply, failure, "%q", args)
				}
			}
			require.Greater(t, answers, len(pipeline), "%q", args)
		}
		c.Close()
	}
}
