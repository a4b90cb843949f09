package patterns

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/wire"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	hashTag     = regexp.MustCompile(`\{.*?\}`)
	placeholder = regexp.MustCompile(`<[a-z-]+>`)
)

// A reader follows the page of recipes.
type reader struct {
	*site
	scripts map[string]string // By "@name".
	unused  map[string]bool
	values  map[string]string // By "<name>".
}

func TestEveryRecipeGivesTheRepliesShown(t *testing.T) {
	page, err := os.ReadFile("../../docs/recipes.md")
	require.NoError(t, err)
	wire.StartTalk(t, shared.Nodes[0].StandaloneAddr).Expect("SELECT 1", "OK", "FLUSHDB", "OK", "SELECT 2", "OK", "FLUSHDB", "OK")
	onBothPorts(t, func(s *site) {
		r := reader{s, map[string]string{}, map[string]bool{}, map[string]string{}}
		for _, block := range codeBlock.FindAllStringSubmatch(string(page), -1) {
			if language, text := block[1], block[2]; language == "lua" {
				name := "@" + strings.Fields(text)[1]
				r.scripts[name], r.unused[name] = text, true
			} else {
				r.follow(text)
			}
		}
		assert.Empty(s, r.unused)
		number := func(name string) int64 { return must(strconv.ParseInt(r.values[name], 10, 64))(s) }
		assert.Greater(s, number("<greater-token>"), number("<token>"))
		assert.Positive(s, number("<token>"))
		for _, wait := range []string{"<wait>", "<another-wait>"} {
			assert.InDelta(s, 45_000, number(wait), 15_001)
		}
	})
}

// follow runs a transcript, whose keys share a slot. Each kind of port has a database of its own.
func (r reader) follow(transcript string) {
	leader := must(r.cluster.LeaderOf(hashTag.FindString(transcript)))(r.site)
	addr, database := leader.Addr, "2"
	if r.standalone {
		addr, database = r.cluster.Others(leader)[0].StandaloneAddr, "1"
	}
	conn := wire.StartTalk(r.T, addr)
	conn.Expect("SELECT "+database, "OK")
	lines := strings.Split(strings.TrimSpace(transcript), "\n")
	require.Zero(r, len(lines)%2, transcript)
	for i := 0; i < len(lines); i += 2 {
		command, found := strings.CutPrefix(lines[i], "> ")
		require.True(r, found, lines[i])
		args := strings.Fields(r.fillIn(command))
		for i, arg := range args {
			if script, found := r.scripts[arg]; found {
				args[i] = script
				delete(r.unused, arg)
			}
		}
		r.expect(command, r.fillIn(lines[i+1]), wire.Show(must(conn.Do(args...))(r.site)))
	}
}

// fillIn replaces the placeholders whose values have been seen.
func (r reader) fillIn(line string) string {
	for name, value := range r.values {
		line = strings.ReplaceAll(line, name, value)
	}
	return line
}

// expect compares a reply with what the page shows, and notes the values of its placeholders.
func (r reader) expect(command, shown, reply string) {
	pattern := regexp.MustCompile("^" + placeholder.ReplaceAllString(regexp.QuoteMeta(shown), `([0-9-]+)`) + "$")
	match := pattern.FindStringSubmatch(reply)
	require.NotNil(r, match, "%s gives %s, not %s", command, reply, shown)
	for i, name := range placeholder.FindAllString(shown, -1) {
		r.values[name] = match[i+1]
	}
}
