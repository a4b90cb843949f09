package load

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRunMustFitEveryLimitOfAMaster(t *testing.T) {
	need := needs{data: 100, buffers: 50, clients: 80}
	fit := func(fields string) error {
		return need.fit([]byte("# Server\r\n" + strings.ReplaceAll(fields, " ", "\r\n") + "\r\n"))
	}
	assert.NoError(t, fit("used_memory:10 maxmemory:0"))
	assert.NoError(t, fit("used_memory:10 maxmemory:160 used_memory_dataset:5 maxmemory_dataset:105 connected_clients:10 maxclients:100"))
	for fields, limit := range map[string]string{
		"used_memory:10 maxmemory:159":                                             "maxmemory of",
		"used_memory:10 maxmemory:0 total_system_memory:159":                       "total_system_memory",
		"used_memory:10 maxmemory:160 used_memory_dataset:6 maxmemory_dataset:105": "maxmemory_dataset",
		"connected_clients:11 maxclients:100":                                      "maxclients",
	} {
		assert.ErrorContains(t, fit(fields), limit)
	}
}
