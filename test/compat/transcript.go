package compat

import (
	"errors"
	"fmt"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/workload"
)

const (
	transcriptHeader = "# Recorded from Redis at Unix millisecond %d.\n"
	replyIndent      = "\t"
)

// A Transcript is a recorded conversation with Redis. It is replayed with the clock stopped at
// the time of recording, so it never grows stale.
//
// In its text a command is followed by its reply, indented, with a word for each line of RESP.
// SELECT and HELLO have no reply.
type Transcript struct {
	NowMs     int64
	Exchanges []Exchange
}

// String returns the text that ParseTranscript reads.
func (t Transcript) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, transcriptHeader, t.NowMs)
	session := workload.Session{Proto: resp.RESP2}
	for _, e := range t.Exchanges {
		for _, c := range session.Reach(e.Session) {
			fmt.Fprintln(&text, c)
		}
		fmt.Fprintf(&text, "%s\n%s%s\n", e.Command, replyIndent, replyWords(e.Reply.Raw))
	}
	return text.String()
}

// ParseTranscript reads a transcript's text.
func ParseTranscript(text string) (Transcript, error) {
	var t Transcript
	if _, err := fmt.Sscanf(text, transcriptHeader, &t.NowMs); err != nil {
		return t, fmt.Errorf("transcript header: %w", err)
	}
	session := workload.Session{Proto: resp.RESP2}
	for i, line := range strings.Split(strings.TrimSuffix(text, "\n"), "\n")[1:] {
		if err := t.addLine(&session, line); err != nil {
			return t, fmt.Errorf("transcript line %d: %w", i+2, err)
		}
	}
	return t, nil
}

func (t *Transcript) addLine(session *workload.Session, line string) error {
	words, err := workload.ParseCommand(line)
	switch {
	case err != nil:
		return err
	case len(words) == 0:
		return errors.New("blank line")
	case strings.HasPrefix(line, replyIndent) && len(t.Exchanges) > 0:
		t.Exchanges[len(t.Exchanges)-1].Reply, err = resp.Decode([]byte(strings.Join(words, "\r\n") + "\r\n"))
	case !session.Follow(words):
		t.Exchanges = append(t.Exchanges, Exchange{Step: workload.Step{Session: *session, Command: words}})
	}
	return err
}
