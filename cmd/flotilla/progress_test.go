package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/client/api"
)

// copying returns a job that has copied so many of its 100 keys of 1 KiB.
func copying(keys int64) api.Job {
	progress := api.Progress{Keys: keys, Bytes: keys << 10, TotalKeys: 100, TotalBytes: 100 << 10}
	return api.Job{ID: 3, State: api.JobRunning, Slots: 8, Progress: progress}
}

func TestPlainProgressIsALineASecondWithTheTimeLeft(t *testing.T) {
	var out strings.Builder
	clock := time.Unix(1, 0)
	m := &meter{out: &out, now: func() time.Time { return clock }}
	for keys := range int64(25) {
		m.update(copying(40 + keys))
		clock = clock.Add(100 * time.Millisecond)
	}
	m.erase()
	assert.Equal(t, "Job 3: 50/100 keys, 50 KiB/100 KiB, 5s left, 0/8 slots\n"+
		"Job 3: 60/100 keys, 60 KiB/100 KiB, 4s left, 0/8 slots\n", out.String())
}

func TestBarFitsTheTerminal(t *testing.T) {
	assert.Equal(t, "[#####-----] text", barLine(copying(50), "text", 80))
	assert.Equal(t, "[##########] text", barLine(copying(150), "text", 80), "writes during a move can pass the total")
	assert.Equal(t, "text", barLine(api.Job{}, "text", 80))
	for width := 1; width < 200; width++ {
		assert.Len(t, barLine(copying(50), strings.Repeat("x", 200), width), width-1)
	}
}
