package wire

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// A Talk is a connection for a test that reads like a conversation. It fails the test when it breaks.
type Talk struct {
	*Conn
	t testing.TB
}

// StartTalk connects until the test ends.
func StartTalk(t testing.TB, addr string) Talk {
	c, err := Dial(addr)
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return Talk{c, t}
}

// Say sends a line of words, which may be quoted.
func (c Talk) Say(line string) {
	words, balanced := resp.SplitWords([]byte(line))
	require.True(c.t, balanced, line)
	args := make([]string, len(words))
	for i, word := range words {
		args[i] = string(word)
	}
	require.NoError(c.t, c.Send(args...))
}

// Next returns the next reply, as Show has it.
func (c Talk) Next() string {
	c.t.Helper()
	reply, err := c.Receive()
	require.NoError(c.t, err)
	return Show(reply)
}

// Ask is Say and then Next.
func (c Talk) Ask(line string) string {
	c.t.Helper()
	c.Say(line)
	return c.Next()
}

// Expect takes lines and their replies in turn.
func (c Talk) Expect(linesAndReplies ...string) {
	c.t.Helper()
	for i := 0; i < len(linesAndReplies); i += 2 {
		require.Equal(c.t, linesAndReplies[i+1], c.Ask(linesAndReplies[i]), linesAndReplies[i])
	}
}

// Show gives a RESP2 reply without its types: "nil", a text, or items in brackets.
func Show(v resp.Value) string {
	switch {
	case strings.HasPrefix(string(v.Raw[1:]), "-1\r\n") && v.Type != ':':
		return "nil"
	case v.Type == '*':
		items := make([]string, len(v.Items))
		for i, item := range v.Items {
			items[i] = Show(item)
		}
		return fmt.Sprint(items)
	}
	return string(v.Text)
}
