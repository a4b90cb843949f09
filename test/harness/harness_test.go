package harness

import (
	"net"
	"os"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"
)

// mock serves on loopback, and returns its address and its count of commands.
func mock(t *testing.T, answer func(redcon.Conn)) (string, *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	var commands atomic.Int64
	go func() {
		_ = redcon.Serve(listener, func(conn redcon.Conn, _ redcon.Command) {
			commands.Add(1)
			answer(conn)
		}, nil, nil)
	}()
	return listener.Addr().String(), &commands
}

func TestClientFollowsMovedAndRemembers(t *testing.T) {
	owner, _ := mock(t, func(conn redcon.Conn) { conn.WriteString("OK") })
	seed, asked := mock(t, func(conn redcon.Conn) { conn.WriteError("MOVED 7629 " + owner) })
	client := NewClient(seed)
	defer client.Close()
	for range 2 {
		reply, err := client.Do("SET", "k", "v")
		require.NoError(t, err)
		assert.Equal(t, "OK", string(reply.Text))
	}
	assert.EqualValues(t, 1, asked.Load())
}

func TestClientNeverResendsAfterAnUnknownOutcome(t *testing.T) {
	for name, answer := range map[string]func(redcon.Conn){
		"uncertain": func(conn redcon.Conn) { conn.WriteError("UNCERTAIN who knows") },
		"hang-up":   func(conn redcon.Conn) { conn.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			addr, asked := mock(t, answer)
			client := NewClient(addr)
			defer client.Close()
			_, err := client.Do("INCR", "k")
			require.ErrorIs(t, err, ErrUnknown)
			assert.EqualValues(t, 1, asked.Load())
		})
	}
}

func TestReservedPortsAreNotGivenOutAgain(t *testing.T) {
	ports, err := ReservePorts(3)
	require.NoError(t, err)
	defer ports.Release()
	for i := range 3 {
		assert.False(t, (&Ports{First: ports.First + i}).take(0, 1))
	}
}

func TestReleasedProgramHasNoFaultInjection(t *testing.T) {
	switches := regexp.MustCompile(`FLOTILLA_(FAILPOINTS|RELAY|CLOCK_SKEW|FAILPOINT_DISK)`)
	found := func(path string, err error) []string {
		require.NoError(t, err)
		program, err := os.ReadFile(path)
		require.NoError(t, err)
		return switches.FindAllString(string(program), -1)
	}
	assert.Subset(t, found(failpointBinary()), []string{"FLOTILLA_FAILPOINTS", "FLOTILLA_RELAY", "FLOTILLA_CLOCK_SKEW", "FLOTILLA_FAILPOINT_DISK"})
	assert.Empty(t, found(build("flotilla", "")))
}

func TestLaunchedClusterServesAndReportsACrash(t *testing.T) {
	c, err := Launch(t.TempDir(), Config{})
	require.NoError(t, err)
	defer c.Close()
	leader, err := c.LeaderOf("k")
	require.NoError(t, err)
	_, err = leader.Do("SET", "k", "v")
	require.NoError(t, err)

	leader.process.Kill()
	assert.ErrorContains(t, c.WaitHealthy(), leader.Addr+" exited by itself")
}
