// Package damage tests what real nodes do when their disks fail them.
package damage

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const sampleKeys = 60

// smallLog makes the sample fill several segments, and call for snapshots.
var smallLog = []string{"--snapshot-bytes", "65536"}

var movedReply = regexp.MustCompile(`^MOVED `)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func sampleKey(i int) string   { return "key:" + strconv.Itoa(i) }
func sampleValue(i int) string { return strings.Repeat(fmt.Sprintf("%04d", i), 1000) }

// set repeats a write until it is acknowledged.
func set(t *testing.T, c *harness.Cluster, key, value string) {
	t.Helper()
	client := c.Client()
	defer client.Close()
	require.NoError(t, c.Await(func() error {
		_, err := client.Do("SET", key, value)
		return err
	}))
}

// get repeats a read until it is answered.
func get(t *testing.T, c *harness.Cluster, key string) (value string) {
	t.Helper()
	client := c.Client()
	defer client.Close()
	require.NoError(t, c.Await(func() error {
		reply, err := client.Do("GET", key)
		value = string(reply.Text)
		return err
	}))
	return value
}

func writeSample(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for i := range sampleKeys {
		set(t, c, sampleKey(i), sampleValue(i))
	}
}

func requireSample(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for i := range sampleKeys {
		require.Equal(t, sampleValue(i), get(t, c, sampleKey(i)), sampleKey(i))
	}
}

// outgrowLog writes the sample until the nodes have compacted all the log that they hold now.
func outgrowLog(t *testing.T, c *harness.Cluster, nodes ...*harness.Node) {
	t.Helper()
	var segments []string
	for _, n := range nodes {
		paths, err := filepath.Glob(filepath.Join(n.Dir, string(harness.InLog)))
		require.NoError(t, err)
		segments = append(segments, paths...)
	}
	require.NoError(t, c.Await(func() error {
		writeSample(t, c)
		for _, path := range segments {
			if _, err := os.Stat(path); err == nil {
				return fmt.Errorf("%s is still there", path)
			}
		}
		return nil
	}))
}

func killAll(c *harness.Cluster) {
	for _, n := range c.Nodes {
		n.Kill()
	}
}

func awaitLog(t *testing.T, n *harness.Node, text string) {
	t.Helper()
	require.NoError(t, harness.Await(func() error {
		if !strings.Contains(n.Log(), text) {
			return fmt.Errorf("%s has not logged %q", n.Addr, text)
		}
		return nil
	}))
}

// run runs the program, and returns what it printed.
func run(t *testing.T, args ...string) string {
	t.Helper()
	stdout, stderr, err := harness.Run(args...)
	require.NoError(t, err, "%s%s", stdout, stderr)
	return stdout
}
