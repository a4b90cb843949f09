package settings

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/acl"
)

func write(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func read(t *testing.T, text string) (*File, error) {
	return ReadFile(write(t, t.TempDir(), "node.conf", text))
}

func TestLinesReadAsInRedis(t *testing.T) {
	for text, want := range map[string]Texts{
		"\ufeffPORT 7005\r\n\r\n  # port 1\r\n\tTimeout\t'30' ": {"port": "7005", "timeout": "30"},
		"\xff\xfez\x00o\x00n\x00e\x00 \x00a\x00":                {"zone": "a"},
		`dir "/a b/\x41\t\"" ` + "\n" + `logfile 'it\'s\n'`:     {"dir": "/a b/A\t\"", "logfile": `it's\n`},
		"# caf\xe9\ndir /caf\xe9":                               {"dir": "/caf\xe9"},
		"maxmemory 1k\nreshard-rate 1Kb":                        {"maxmemory": "1000", "reshard-rate": "1024"},
		"maxmemory 1\nmaxmemory 2GB\nsnapshot-bytes 64MiB":      {"maxmemory": "2147483648", "snapshot-bytes": "67108864"},
		"hash-max-ziplist-entries 7\nlog-level WARN":            {"hash-max-listpack-entries": "7", "loglevel": "warning"},
		"join a:1,b:2\njoin c d":                                {"join": "a:1 b:2 c d"},
		"bind 127.0.0.1 -::1":                                   {"bind": "127.0.0.1"},
		"bind -192.0.2.9 127.0.0.1 192.0.2.1":                   {"bind": "192.0.2.1"},
		"bind * -::*":                                           {"bind": "0.0.0.0"},
		"unixsocket \"\"\ntls-port 0\nreplicaof NO ONE":         {"tls-port": "0"},
		`tls-protocols "tlsv1.3 TLSv1.2"`:                       {"tls-protocols": "TLSv1.2 TLSv1.3"},
	} {
		if f, err := read(t, text); assert.NoError(t, err, text) {
			assert.Equal(t, want, f.Given, text)
		}
	}
}

func TestAQuotedPasswordMayHoldASpace(t *testing.T) {
	f, err := read(t, `user a on ">two words" "(+get ~k)"`)
	require.NoError(t, err)
	user, err := acl.Parse(f.Given[User])
	require.NoError(t, err)
	assert.True(t, user.Accepts("two words"))
}

func TestDirectivesWithoutEffectAreListedOnce(t *testing.T) {
	f, err := read(t, "hz 10\nHZ 20\nappendonly no\nbind 127.0.0.1 -::1\ncluster-enabled no\ncluster-enabled YES\nsearch-timeout 5")
	require.NoError(t, err)
	assert.Equal(t, []string{"appendonly", "bind(-::1)", "hz", "search-timeout"}, f.NotFollowed())
}

func TestABadLineIsNamedWithItsCause(t *testing.T) {
	for line, want := range map[string]string{
		"maxmemroy 1gb":              `no setting "maxmemroy"; the nearest is "maxmemory"`,
		"rename-comand a b":          `the nearest is "rename-command"`,
		"maxmemory 1.5gb":            "maxmemory: argument must be a memory value",
		"maxmemory 99999999999gb":    "memory value",
		"maxmemory 2 gb":             "one value, not 2",
		"port 7001 # clients":        "a comment needs a line of its own",
		"bind 127.0.0.1 ::1 # local": "a comment needs a line of its own",
		"join a b # founders":        "a comment needs a line of its own",
		"port":                       "needs a value",
		"databases 32":               "between 16 and 16",
		`dir "open`:                  "a quote is not closed",
		"include /no/such/file":      "/no/such/file",
		`rename-command hunter2 ""`:  "guards access",
		"user a on hunter2":          "the user a: Syntax error",
		"requirepass=hunter2":        `the nearest is "requirepass"`,
		"masterauth hunter2":         "guards access",
		"REPLICAOF 127.0.0.1 1":      "sets up replication",
		"unixsocket /run/hunter2":    "guards access",
		"tls-key-file-pass hunter2":  "guards access",
		"tls-protocols TLSv1.1":      "must be TLSv1.2 or TLSv1.3",
	} {
		if _, err := read(t, "# A comment.\r\n\r\n"+line); assert.ErrorContains(t, err, want, line) {
			assert.ErrorContains(t, err, "node.conf, line 3: ", line)
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestAFileThatWouldBeMisreadIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"# A comment.\rmasterauth x\r":      "CR alone",
		"#\x00 \x00\n\x00":                  "not text",
		strings.Repeat("#", maxFileBytes+1): "larger than 4 MiB",
	} {
		_, err := read(t, text)
		assert.ErrorContains(t, err, want)
	}
}

func TestIncludesAreReadInPlace(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "a.part", "port 1\ntimeout 1\nzone a")
	write(t, dir, "b.part", "timeout 2")
	f, err := read(t, "port 9\ndir '"+dir+"'\ninclude *.part\ninclude none-*\nzone last")
	require.NoError(t, err)
	assert.Equal(t, Texts{"dir": dir, "port": "1", "timeout": "2", "zone": "last"}, f.Given)

	_, err = ReadFile(write(t, dir, "loop", "\ninclude '"+filepath.Join(dir, "loop")+"'"))
	assert.EqualError(t, err, filepath.Join(dir, "loop")+", line 2: files include each other more than 16 deep")
}

func TestEveryDefaultReadsBackFromItsCanonicalForm(t *testing.T) {
	defaults, names := Defaults(), 0
	for _, s := range table {
		text, err := s.Canonical(s.Get(defaults))
		assert.NoError(t, err, s.Name)
		assert.Equal(t, s.Get(defaults), text, s.Name)
		names += len(s.Names())
	}
	assert.Len(t, byName, names, "two rows share a name")
}
