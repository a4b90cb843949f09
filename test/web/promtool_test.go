//go:build web

package web

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.Command("promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	assert.NoError(t, err, "%s", output)
}

func TestPromtoolAcceptsTheMetricsAndTheManualsRules(t *testing.T) {
	c := harness.Start(t, harness.Config{Nodes: 1, HTTP: true})
	fill(t, c, 10)
	metrics := get(c.Nodes[0], "/metrics").body
	promtool(t, metrics, "check", "metrics")

	manual, err := os.ReadFile("../../docs/monitoring.md")
	require.NoError(t, err)
	rules := regexp.MustCompile("(?s)```yaml\n(groups:.*?)```").FindSubmatch(manual)
	require.NotNil(t, rules)
	path := filepath.Join(t.TempDir(), "rules.yml")
	require.NoError(t, os.WriteFile(path, rules[1], 0o600))
	promtool(t, "", "check", "rules", path)

	for _, name := range regexp.MustCompile(`flotilla_\w+`).FindAllString(string(rules[1]), -1) {
		assert.Regexp(t, `(?m)^`+name+`\b`, metrics, "a rule uses a metric that does not exist")
	}
	for _, match := range regexp.MustCompile(`# TYPE flotilla_(\w+)`).FindAllStringSubmatch(metrics, -1) {
		assert.True(t, strings.Contains(string(manual), "`"+match[1]+"`"), "the manual lacks %s", match[1])
	}
}
