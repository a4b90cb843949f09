package commands_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
)

func setWithMembers(t testing.TB, prefix string, n int) *fsmtest.Store {
	s := fsmtest.New(t)
	for i := range n {
		s.Do("SADD", "s", fmt.Sprint(prefix, i))
	}
	return s
}

// membersIn returns the strings of a flat reply, none of which holds white space.
func membersIn(reply string) []string {
	return slices.DeleteFunc(strings.Fields(reply), func(line string) bool { return line[0] == '*' || line[0] == '$' })
}

func TestSamplesReachEveryMemberAboutEqually(t *testing.T) {
	const drawsEach = 200
	for _, tc := range []struct {
		prefix      string
		size, count int
	}{{"", 50, 1}, {"", 50, 7}, {"m", 50, 1}, {"m", 50, -70}, {"m", 400, 20}, {"m", 400, 100}, {"m", 400, -100}} {
		s, draws := setWithMembers(t, tc.prefix, tc.size), map[string]int{}
		n := max(tc.count, -tc.count)
		for range drawsEach * tc.size / n {
			sample := membersIn(s.Do("SRANDMEMBER", "s", fmt.Sprint(tc.count)))
			for _, member := range sample {
				draws[member]++
			}
			if slices.Sort(sample); tc.count > 0 {
				sample = slices.Compact(sample)
			}
			require.Len(t, sample, n)
		}
		require.Len(t, draws, tc.size)
		for _, got := range draws {
			require.InEpsilon(t, drawsEach, got, 0.5, "%+v", tc)
		}
	}
}

func TestVastSamplesAreRefused(t *testing.T) {
	s, refusal := setWithMembers(t, "", 3), "-"+string(commands.ErrBudget)+"\r\n"
	s.Do("HSET", "h", "f", "v")
	require.Equal(t, refusal, s.Do("SRANDMEMBER", "s", "-9223372036854775807"))
	require.Equal(t, refusal, s.Do("HRANDFIELD", "h", "-8388609", "WITHVALUES"))
	require.Len(t, membersIn(s.Do("SRANDMEMBER", "s", "9223372036854775807")), 3)
}

func TestSpopRemovesWhatItReturns(t *testing.T) {
	for _, tc := range []struct {
		prefix      string
		size, count int
		encoding    string
	}{{"", 100, 90, "intset"}, {"m", 100, 9, "listpack"}, {"m", 600, 499, "hashtable"}, {"m", 600, 500, "listpack"}} {
		s := setWithMembers(t, tc.prefix, tc.size)
		before := membersIn(s.Do("SMEMBERS", "s"))
		popped := membersIn(s.Do("SPOP", "s", fmt.Sprint(tc.count)) + s.Do("SPOP", "s"))
		require.Len(t, popped, tc.count+1)
		require.Equal(t, []string{tc.encoding}, membersIn(s.Do("OBJECT", "ENCODING", "s")))
		s.Reload()
		require.ElementsMatch(t, before, append(popped, membersIn(s.Do("SPOP", "s", "1000"))...))
		require.Zero(t, s.State.Keys().Bytes())
	}
}

func TestNamingASetManyTimesCostsLittle(t *testing.T) {
	s, again := setWithMembers(t, "m", 10_000), slices.Repeat([]string{"s"}, 50_000)
	s.Do("SADD", "other", "x")
	require.Equal(t, ":10000\r\n", s.Do(append([]string{"SUNIONSTORE", "d"}, again...)...))
	require.Equal(t, ":10000\r\n", s.Do(append([]string{"SINTERSTORE", "d"}, again...)...))
	require.Equal(t, ":1\r\n", s.Do(append([]string{"SDIFFSTORE", "d", "other"}, again...)...))
}

func TestSscanFindsEveryMemberAcrossSnapshots(t *testing.T) {
	s := setWithMembers(t, "m", 500)
	var found []string
	for cursor := "0"; len(found) == 0 || cursor != "0"; s.Reload() {
		page := membersIn(s.Do("SSCAN", "s", cursor, "COUNT", "50"))
		require.Len(t, page, 51)
		cursor, found = page[0], append(found, page[1:]...)
	}
	require.Equal(t, membersIn(s.Do("SMEMBERS", "s")), found)
}

func BenchmarkSetAddAndRemove(b *testing.B) {
	for _, n := range []int{20, 1_000_000} {
		s := setWithMembers(b, "member:", n)
		add, remove := fsmtest.Args("SADD", "s", "new"), fsmtest.Args("SREM", "s", "new")
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				s.DoBytes(add)
				s.DoBytes(remove)
			}
		})
	}
}
