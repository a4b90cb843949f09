//go:build redis

package protocol

import "testing"

func TestRedisCountsAndShowsCommandsAlike(t *testing.T) {
	addr := startRedisCluster(t)
	checkCounters(t, addr)
	checkClientReply(t, addr)
	checkShownCommands(t, addr)
}
