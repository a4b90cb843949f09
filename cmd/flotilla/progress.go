package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/flotilla-kv/flotilla/client/api"
)

const (
	// lineInterval is the least time between plain lines, and the least over which a rate is judged.
	lineInterval = time.Second
	minBarCells  = 10
	eraseLine    = "\r\x1b[K"
)

// A meter shows a running job: as a bar that is redrawn on a terminal, or else as plain lines.
type meter struct {
	out io.Writer
	now func() time.Time

	first              api.Job // The first sight of the job, from which its rate is measured.
	firstAt, printedAt time.Time
	printed            string
	drawn              bool
}

func newMeter(out io.Writer) *meter { return &meter{out: out, now: time.Now} }

func (m *meter) update(job api.Job) {
	if job.State.Final() {
		return
	}
	now := m.now()
	if m.firstAt.IsZero() {
		m.first, m.firstAt, m.printedAt = job, now, now
	}
	facts := jobFacts(job, timeLeft(m.first, job, now.Sub(m.firstAt)))
	if job.State != api.JobRunning || len(facts) == 0 {
		facts = append([]string{string(job.State)}, facts...)
	}
	text := printable(strings.Join(facts, ", "))
	if width := terminalWidth(m.out); width > 0 {
		fmt.Fprint(m.out, eraseLine+barLine(job, text, width))
		m.drawn = true
	} else if text != m.printed && now.Sub(m.printedAt) >= lineInterval {
		fmt.Fprintf(m.out, "Job %d: %s\n", job.ID, text)
		m.printed, m.printedAt = text, now
	}
}

// erase takes the bar off the terminal.
func (m *meter) erase() {
	if m.drawn {
		fmt.Fprint(m.out, eraseLine)
	}
}

// barLine fits a bar and text into less than width columns, as a line that wrapped could not be
// redrawn. A job that moves no slots has nothing to measure, and so no bar.
func barLine(job api.Job, text string, width int) string {
	if done, total := work(job); total > 0 {
		cells := max(minBarCells, (width-70)/2)
		filled := int(float64(cells) * min(1, max(0, float64(done)/float64(total))))
		text = "[" + strings.Repeat("#", filled) + strings.Repeat("-", cells-filled) + "] " + text
	}
	return fmt.Sprintf("%.*s", width-1, text)
}

// work measures a job in bytes, or in slots if it has no data to move.
func work(job api.Job) (done, total int64) {
	if job.TotalBytes > 0 {
		return job.Bytes, job.TotalBytes
	}
	return int64(job.SlotsMoved), int64(job.Slots)
}

// timeLeft supposes that the job goes on copying as it has since first. Zero means unknown.
func timeLeft(first, job api.Job, elapsed time.Duration) time.Duration {
	copied, left := job.Bytes-first.Bytes, job.TotalBytes-job.Bytes
	if job.State != api.JobRunning || elapsed < lineInterval || copied <= 0 || left <= 0 {
		return 0
	}
	const longest = 1000 * time.Hour // Keeps a crawl from overflowing.
	estimate := min(float64(elapsed)*float64(left)/float64(copied), float64(longest))
	return max(time.Second, time.Duration(estimate).Round(time.Second))
}

// jobFacts words what is known of a job's progress, with what matters most first.
func jobFacts(job api.Job, left time.Duration) (facts []string) {
	if job.TotalKeys > 0 && job.State != api.JobCancelled { // Its copies may have been dropped.
		facts = append(facts,
			fmt.Sprintf("%d/%d keys", job.Keys, job.TotalKeys),
			fmt.Sprintf("%s/%s", size(job.Bytes), size(job.TotalBytes)))
	}
	if left > 0 {
		facts = append(facts, left.String()+" left")
	}
	if job.Slots > 0 {
		facts = append(facts, fmt.Sprintf("%d/%d slots", job.SlotsMoved, job.Slots))
	}
	if job.Waiting != "" {
		facts = append(facts, "waiting for "+job.Waiting)
	}
	return facts
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }
