package protocol

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A transcript is scenes with blank lines between them. Each starts with no keys and no
// connections, and is played in both protocols.
//
//	# The scene's title
//	A> GET k        connection A sends a command, and reads a reply
//		$-1         that reply, as render shows it
//		RESP3 _     the same in RESP3, if it differs
//	A& BLPOP k 0    A sends a command that blocks
//	A<              A reads a reply or a push
//
// In a command, @A stands for the id of connection A. The transcripts in testdata/redis hold
// the replies of Redis 7.4 in cluster mode, and the others hold where we differ on purpose.

// masks hide what differs from one run or server to the next.
var masks = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`\$version \$7\.4\.\d+`), "$$version $$7.4.?"},
	{regexp.MustCompile(`(\$id|\$port|\$replication-offset|\$127\.0\.0\.1) :\d+`), "$1 :?"},
	{regexp.MustCompile(`[0-9a-f]{40}`), "?"},
	{regexp.MustCompile(`:\d+@\d+ (\S+) - \d+ \d+ \d+`), ":?@? $1 - ? ? ?"},
	{regexp.MustCompile(`(\\nid|\bid|l?addr|fd|age|idle|qbuf|qbuf-free|[a-z]+-mem|rbs|rbp|obl|oll|omem)=[\d.:]+`), "$1=?"},
	{regexp.MustCompile(`(redir=|\$redirect :|redir-broken :)[1-9]\d*`), "$1?"},
	{regexp.MustCompile(`(_epoch):\d+`), "$1:?"},
}

func mask(reply string) string {
	for _, m := range masks {
		reply = m.pattern.ReplaceAllString(reply, m.with)
	}
	return reply
}

// play runs a scene's lines, and returns the reply to each, or "".
func play(t *testing.T, addr string, lines []string, resp3 bool) []string {
	clients := map[byte]*client{}
	connection := func(name byte) *client {
		if clients[name] == nil {
			if clients[name] = dial(t, addr); resp3 {
				clients[name].call("HELLO", "3")
			}
		}
		return clients[name]
	}
	connection('Z').check("FLUSHALL", "+OK")
	replies := make([]string, len(lines))
	for i, line := range lines {
		if line[0] == '#' {
			continue
		}
		command := regexp.MustCompile(`@[A-Z]`).ReplaceAllStringFunc(line[2:], func(name string) string { return connection(name[1]).id })
		switch c := connection(line[0]); line[1] {
		case '>':
			replies[i] = mask(c.do(command))
		case '&':
			c.block(command)
		default:
			replies[i] = mask(c.read())
		}
	}
	for _, c := range clients {
		c.leave()
	}
	return replies
}

// replay returns a scene with the replies that the server at addr gives.
func replay(t *testing.T, addr, scene string) string {
	var lines []string
	for line := range strings.SplitSeq(scene, "\n") {
		if line[0] != '\t' {
			lines = append(lines, line)
		}
	}
	resp2, resp3 := play(t, addr, lines, false), play(t, addr, lines, true)
	for i := range lines {
		if resp2[i] != "" {
			lines[i] += "\n\t" + resp2[i]
		}
		if resp3[i] != resp2[i] {
			lines[i] += "\n\tRESP3 " + resp3[i]
		}
	}
	return strings.Join(lines, "\n")
}

// transcripts returns the scenes of the files that match pattern, by path.
func transcripts(t *testing.T, pattern string) map[string][]string {
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	scenes := map[string][]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		scenes[path] = strings.Split(strings.TrimSpace(string(text)), "\n\n")
	}
	return scenes
}

func checkTranscripts(t *testing.T, addr, pattern string) {
	for path, scenes := range transcripts(t, pattern) {
		for _, scene := range scenes {
			title, _, _ := strings.Cut(scene[len("# "):], "\n")
			t.Run(filepath.Base(path)+"/"+title, func(t *testing.T) { assert.Equal(t, scene, replay(t, addr, scene)) })
		}
	}
}

const redisTranscripts = "testdata/redis/*.txt"

func TestRepliesAreThoseRecordedFromRedis(t *testing.T) {
	checkTranscripts(t, loneNode(t).Addr, redisTranscripts)
}

func TestDeliberateDifferencesFromRedis(t *testing.T) {
	checkTranscripts(t, loneNode(t).Addr, "testdata/*.txt")
}
