package commands_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
)

// A streamClient takes command lines, and shows replies as their words without headers.
type streamClient struct {
	*fsmtest.Store
	t testing.TB
}

func newStreamClient(t testing.TB, lines ...string) streamClient {
	c := streamClient{fsmtest.New(t), t}
	for _, line := range lines {
		require.NotRegexp(t, "^-", c.do(line))
	}
	return c
}

func streamWords(reply []byte) string {
	words := slices.DeleteFunc(strings.Fields(string(reply)), func(word string) bool { return word[0] == '*' || word[0] == '$' })
	return strings.Join(words, " ")
}

func (c streamClient) request(line string) *fsm.Request {
	r, err := c.Request(fsmtest.Args(strings.Fields(line)...))
	require.NoError(c.t, err)
	return r
}

func (c streamClient) do(line string) string { return streamWords(c.Run(c.request(line)).Reply) }

// wait blocks a command, and returns a function that runs another one with two such waiters.
func (c streamClient) wait(line string) func(line string) []fsm.Result {
	r := c.request(line)
	result := c.Run(r)
	require.Equal(c.t, fsm.Blocked, result.Fate)
	r.Cmds[0].Args = result.Wait.Args
	return func(line string) []fsm.Result {
		return c.Apply(func(e *fsm.Entry) {
			e.AddWaiter(r, result.Wait)
			e.AddWaiter(r, result.Wait)
			e.AddRequest(c.request(line))
		}).Results[:2]
	}
}

func TestXaddTakesIDsFromTheLogTime(t *testing.T) {
	c := newStreamClient(t)
	assert.Equal(t, "1700000000000-0", c.do("XADD s * a b"))
	assert.Equal(t, "1700000000000-1", c.do("XADD s * a b"))
	c.Now++
	assert.Equal(t, "1700000000001-0", c.do("XADD s * a b"))
}

func TestBlockedXreadGoesOnFromWhereItBegan(t *testing.T) {
	for line, want := range map[string]string{"XADD s 2 c d": "s 2-0 c d", "XADD absent 1 e f": "absent 1-0 e f"} {
		c := newStreamClient(t, "XADD s 1 a b")
		after := c.wait("XREAD BLOCK 0 STREAMS s absent $ +")
		assert.Equal(t, fsm.Blocked, after("XDEL s 1")[0].Fate)
		for _, result := range after(line) {
			assert.Equal(t, want, streamWords(result.Reply))
		}
	}
}

func TestBlockedXreadgroupIsServedOnceOrToldWhyNot(t *testing.T) {
	const blocking = "XREADGROUP GROUP g c BLOCK 0 STREAMS s >"
	results := newStreamClient(t, "XGROUP CREATE s g $ MKSTREAM").wait(blocking)("XADD s 1 a b")
	assert.Equal(t, "s 1-0 a b", streamWords(results[0].Reply))
	assert.Equal(t, fsm.Blocked, results[1].Fate)

	for line, want := range map[string]string{"DEL s": "^-NOGROUP", "XGROUP DESTROY s g": "^-NOGROUP", "SET s v": "^-WRONGTYPE"} {
		for _, result := range newStreamClient(t, "XGROUP CREATE s g $ MKSTREAM").wait(blocking)(line) {
			assert.Regexp(t, want, string(result.Reply), line)
		}
	}
}

func TestIdleTimesDecideClaims(t *testing.T) {
	c := newStreamClient(t, "XADD s 1 a b", "XADD s 2 a b", "XGROUP CREATE s g 0", "XREADGROUP GROUP g old COUNT 1 STREAMS s >")
	c.Now += 10
	c.do("XREADGROUP GROUP g old STREAMS s >")
	c.Now += 5
	c.Reload()
	assert.Equal(t, "1-0 old :15 :1", c.do("XPENDING s g IDLE 15 - + 9"))
	assert.Empty(t, c.do("XCLAIM s g new 16 1 2"))
	assert.Equal(t, "name new pending :0 idle :0 inactive :-1 name old pending :2 idle :5 inactive :5", c.do("XINFO CONSUMERS s g"))
	assert.Equal(t, "0-0 1-0 a b", c.do("XAUTOCLAIM s g new 15 -"))
	assert.Equal(t, "2-0", c.do("XCLAIM s g new 5 1 2 IDLE 3 JUSTID"))
	assert.Equal(t, "1-0 new :0 :2 2-0 new :3 :1", c.do("XPENDING s g - + 9"))
	c.do("XREADGROUP GROUP g new STREAMS s 1")
	assert.Equal(t, "2-0 new :0 :2", c.do("XPENDING s g 2 + 9"))
}

func TestGroupBookkeepingAbortsNoWatch(t *testing.T) {
	c := newStreamClient(t, "XADD s 1 a b")
	exec := &fsm.Request{Transaction: true, Slot: fsm.NoSlot, Proto: c.Proto}
	exec.Watches = []fsm.Watch{{Key: []byte("s"), Since: c.Run(c.request("XLEN s")).Version}}
	for _, line := range []string{
		"XGROUP CREATE s g 0", "XREADGROUP GROUP g c STREAMS s >", "XCLAIM s g d 0 1", "XAUTOCLAIM s g c 0 0", "XACK s g 1",
		"XGROUP SETID s g 0", "XGROUP CREATECONSUMER s g e", "XGROUP DELCONSUMER s g c", "XSETID s 5", "XTRIM s MAXLEN 1",
	} {
		require.NotRegexp(t, "^-", c.do(line))
		require.Equal(t, "*0\r\n", string(c.Run(exec).Reply), line)
	}
	c.do("XDEL s 1")
	require.Equal(t, "*-1\r\n", string(c.Run(exec).Reply))
}

func TestStreamCommandsPastALimitChangeNothing(t *testing.T) {
	c := newStreamClient(t, "XADD s 1 a "+strings.Repeat("x", 1<<20), "XGROUP CREATE s g 0")
	before, name := c.State.Keys().Content(0, []byte("s")), strings.Repeat("n", 4097)
	repeats := strings.Repeat(" s", 2000) + strings.Repeat(" 0", 2000)
	for _, line := range []string{
		"XREAD STREAMS" + repeats, "XREADGROUP GROUP g c STREAMS" + repeats, "XCLAIM s g c 0" + strings.Repeat(" 1", 2000) + " FORCE",
	} {
		assert.Equal(t, "-"+string(commands.ErrBudget), c.do(line))
	}
	for _, line := range []string{"XREADGROUP GROUP g ? STREAMS s >", "XCLAIM s g ? 0 1", "XAUTOCLAIM s g ? 0 0", "XGROUP CREATECONSUMER s g ?"} {
		assert.Contains(t, c.do(strings.Replace(line, "?", name, 1)), "consumer name is longer")
	}
	assert.Equal(t, before, c.State.Keys().Content(0, []byte("s")))
	assert.Equal(t, ":1", c.do("XGROUP CREATECONSUMER s g "+name[1:]))
}

func TestEntryCanGoBelowOnesThatWereDeleted(t *testing.T) {
	c := newStreamClient(t, "XADD s 5 a b", "XADD s 6 a b", "XDEL s 6", "XTRIM s MINID 6",
		"XSETID s 6 MAXDELETEDID 1", "XSETID s 2", "XADD s 3 c d", "XADD s 7 e f")
	c.Reload()
	assert.Equal(t, "3-0 c d 7-0 e f", c.do("XRANGE s - +"))
}

func BenchmarkStream(b *testing.B) {
	const add = "XADD s 1-* sensor 1234 reading some-text"
	c := newStreamClient(b, "XGROUP CREATE s g 0 MKSTREAM")
	for r, i := c.request(add), 0; i < 1_000_000; i++ {
		c.Run(r)
	}
	for _, line := range []string{
		"XLEN s", add, "XADD capped MAXLEN 1000 * sensor 1234", "XRANGE s 1-500050 + COUNT 10", "XREVRANGE s + - COUNT 1",
	} {
		b.Run(line, func(b *testing.B) {
			for r := c.request(line); b.Loop(); {
				c.Run(r)
			}
		})
	}
	seq := int64(0)
	b.Run("add, deliver and acknowledge", func(b *testing.B) {
		cycle := []*fsm.Request{c.request(add), c.request("XREADGROUP GROUP g c COUNT 1 STREAMS s >"), c.request("XACK s g 1-0")}
		for id := &cycle[2].Cmds[0].Args[3]; b.Loop(); seq++ {
			*id = strconv.AppendInt((*id)[:2], seq, 10)
			for _, r := range cycle {
				c.Run(r)
			}
		}
	})
}
