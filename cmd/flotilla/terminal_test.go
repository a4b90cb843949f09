package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client/api"
)

const (
	unruly  = "é\x1b[2J\r\n\t\x7f\u009b\u202e\U000e0001"
	spelled = `é\u001b[2J\u000d\u000a\u0009\u007f\u009b\u202e\udb40\udc01`
)

func TestTextFromTheClusterCannotSteerTheTerminal(t *testing.T) {
	status := api.Status{
		Problems: []string{unruly},
		Nodes:    []api.Node{{Zone: unruly}},
		Jobs:     []api.Job{{State: api.JobRunning, Summary: unruly, Waiting: unruly}, {State: api.JobDone, Summary: unruly}},
	}
	var out strings.Builder
	require.NoError(t, show(&adminCLI{out: &out, asJSON: true}, status, describeStatus))
	assert.Regexp(t, `^[ -~é]*\n$`, out.String())
	var decoded api.Status
	require.NoError(t, json.Unmarshal([]byte(out.String()), &decoded))
	assert.Equal(t, status, decoded)

	out.Reset()
	require.NoError(t, show(&adminCLI{out: &out}, status, describeStatus))
	assert.Regexp(t, `^[ -~é\n]*$`, out.String())
	assert.Equal(t, 4, strings.Count(out.String(), spelled), "the problem, the zone, and the running job twice")
}

func TestCheckNamesTheReplicasThatDiffer(t *testing.T) {
	var out strings.Builder
	check := api.Check{Problems: []string{"shard 0 differs"}, Shards: []api.ShardCheck{{Digests: map[string]string{"a:1": "x", "b:1": "y"}}}}
	require.NoError(t, show(&adminCLI{out: &out}, check, describeCheck))
	assert.Contains(t, out.String(), "a:1=x b:1=y")
	assert.Contains(t, out.String(), "shard 0 differs")
}
