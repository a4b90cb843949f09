package resp

import (
	"bufio"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func TestAppendReplyTakesExactlyOneReply(t *testing.T) {
	replies := []string{
		"+" + strings.Repeat("long", 20) + "\r\n", ":12\r\n", "$-1\r\n", "*-1\r\n", "$3\r\n*\r\n\r\n",
		"%1\r\n+a\r\n~2\r\n_\r\n=5\r\ntxt:a\r\n", ">1\r\n*0\r\n",
	}
	in := bufio.NewReaderSize(iotest.OneByteReader(strings.NewReader(strings.Join(replies, "")+"$2000000000\r\nabc")), 16)
	for _, want := range replies {
		got, err := AppendReply(nil, in)
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
	got, err := AppendReply(nil, in)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Less(t, cap(got), 4*readStepBytes)
}
