//go:build namespaces

package main

import (
	"bytes"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/chaos/check"
	"github.com/flotilla-kv/flotilla/test/chaos/faults"
	"github.com/flotilla-kv/flotilla/test/harness"
)

const (
	tracerKey, tracerValue = "tracer-key-", "tracer-value-"
	tracers                = 100
)

// telltales must not be in a capture of encrypted traffic. The last is in every command that sets a key.
var telltales = []string{tracerKey, tracerValue, harness.Password, "\r\nSET\r\n"}

// watchLAN returns a LAN, and a function that ends a capture of it and returns the telltales in that.
func watchLAN(t *testing.T) (*harness.LAN, func() []string) {
	lan, err := harness.NewLAN()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, lan.Close()) })
	stop, err := lan.Capture(filepath.Join(t.TempDir(), "lan.pcap"))
	require.NoError(t, err)
	return lan, func() (found []string) {
		packets, err := stop()
		require.NoError(t, err)
		t.Logf("captured %d bytes", len(packets))
		assert.False(t, bytes.Contains(packets, []byte(harness.Secret)))
		for _, text := range telltales {
			if bytes.Contains(packets, []byte(text)) {
				found = append(found, text)
			}
		}
		return found
	}
}

func writeTracers(t *testing.T, c *harness.Cluster) {
	conn := c.Client()
	defer conn.Close()
	for i := range tracers {
		_, err := conn.Do("SET", tracerKey+strconv.Itoa(i), tracerValue+strconv.Itoa(i))
		require.NoError(t, err)
	}
}

// reshardAndReadTracers moves half the slots to a new shard.
func reshardAndReadTracers(t *testing.T, c *harness.Cluster) {
	admin := harness.NewAdmin(c.Nodes[0].Addr)
	defer admin.Close()
	plan, err := admin.Reshard(t.Context(), api.Reshard{Slots: slots.Ranges{{0, slots.Count/2 - 1}}}, client.Apply)
	require.NoError(t, err)
	job, err := admin.WaitJob(t.Context(), plan.Job, nil)
	require.NoError(t, err)
	require.Equal(t, slots.Count/2, job.SlotsMoved)

	conn := c.Client()
	defer conn.Close()
	for i := range tracers {
		require.NoError(t, c.Await(func() error { // A connection to a node that has left may break.
			reply, err := conn.Do("GET", tracerKey+strconv.Itoa(i))
			if err == nil {
				require.Equal(t, tracerValue+strconv.Itoa(i), string(reply.Text))
			}
			return err
		}))
	}
}

func TestNamespacesHideKeysAndValuesOnlyWithTLS(t *testing.T) {
	for name, c := range map[string]struct {
		security harness.Security
		visible  []string
	}{"with TLS": {harness.WithTLS, nil}, "without": {harness.WithSecret, telltales}} {
		t.Run(name, func(t *testing.T) {
			lan, found := watchLAN(t)
			cluster := harness.Start(t, harness.Config{LAN: lan, Security: c.security})
			writeTracers(t, cluster)
			reshardAndReadTracers(t, cluster)
			assert.Equal(t, c.visible, found())
		})
	}
}

func TestNamespacesWithTLSPassChaosAndAReshard(t *testing.T) {
	lan, found := watchLAN(t)
	o := &outcome{scenario: scenario{seed: 1, duration: 20 * time.Second, pace: 80 * time.Millisecond}, dir: t.TempDir()}
	cfg := o.cluster()
	cfg.LAN, cfg.Security = lan, harness.WithTLS
	stage, err := faults.NewStage(o.dir, cfg, t.Output())
	require.NoError(t, err)
	defer func() {
		if assert.NoError(t, stage.Close()); t.Failed() {
			t.Log(stage.Logs())
		}
	}()

	writeTracers(t, stage.Cluster)
	o.perform(stage, faults.NewSchedule(faults.All, o.seed))
	require.Empty(t, append(o.failures, check.All(o.history)...))
	reshardAndReadTracers(t, stage.Cluster)
	assert.Empty(t, found())
}
