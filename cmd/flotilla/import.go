package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cmd/flotilla/importer"
)

const (
	redrawInterval = 200 * time.Millisecond
	// importGCPercent keeps the heap near what the check holds for each key of several files.
	importGCPercent = 50
)

type importCLI struct {
	importer.Import
	to, from endpointFlags
	spool    string
	follow   bool
}

func importCommand() *cobra.Command {
	var c importCLI
	cmd := &cobra.Command{
		Use:   "import {FILE... | --from URL}",
		Short: "Load RDB or AOF files, or copy a running Redis",
		Long: "Load RDB files, an AOF file or an appendonlydir into a running cluster, or copy a running Redis as its replica.\n" +
			"The whole input is checked before anything is written, and an import that was interrupted can be run again.",
		Example: "  flotilla import dump.rdb\n  flotilla import --from redis://127.0.0.1:6379 --follow",
		RunE: func(cmd *cobra.Command, files []string) error {
			return c.run(cmd.Context(), files, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	c.to.register(flags)
	flags.BoolVar(&c.Replace, "replace", false, "overwrite keys and function libraries that exist; with --follow, delete ALL keys after an unfinished --follow")
	flags.BoolVar(&c.Settings, "settings", false, "also restore the settings in a Flotilla backup")
	flags.BoolVar(&c.Users, "users", false, "also restore the users in a Flotilla backup")
	c.from.registerSource(flags)
	flags.BoolVar(&c.follow, "follow", false, "with --from, keep applying its changes until Ctrl-C")
	flags.StringVar(&c.spool, "spool", "8GiB", "with --follow, the most of one master's changes that may wait on disk")
	flags.StringVar(&c.TempDir, "temp-dir", "", "where to keep snapshots and changes meanwhile (default the system's temporary folder)")
	return cmd
}

// choose returns the kind of import that the flags ask for.
func (c *importCLI) choose(files []string) (func(context.Context) (importer.Summary, error), error) {
	target, err := c.to.endpoint()
	if err != nil {
		return nil, err
	}
	c.Target = importer.Endpoint(target)
	spool, err := humanize.ParseBytes(c.spool)
	switch c.SpoolBytes = int64(spool); {
	case err != nil || c.SpoolBytes <= 0:
		return nil, errors.New("--spool takes a size, such as 8GiB")
	case (c.from.addr == "") == (len(files) == 0):
		return nil, errors.New("name either files or --from")
	case c.from.addr == "" && c.follow:
		return nil, errors.New("--follow needs --from")
	case c.from.addr == "":
		return func(ctx context.Context) (importer.Summary, error) { return c.Files(ctx, files) }, nil
	}
	source, err := c.from.endpoint()
	take := c.Copy
	if c.follow {
		take = c.Follow
	}
	return func(ctx context.Context) (importer.Summary, error) { return take(ctx, importer.Endpoint(source)) }, err
}

func (c *importCLI) run(ctx context.Context, files []string, out, errOut io.Writer) error {
	work, err := c.choose(files)
	if err != nil {
		return err
	}
	debug.SetGCPercent(importGCPercent)
	started := time.Now()
	m := &importMeter{out: errOut, printedAt: started}
	c.Notify = m.note
	done := make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() { m.show(c.Progress, done) })
	summary, err := work(ctx)
	close(done)
	showing.Wait()
	if err != nil {
		return err
	}
	facts := []string{fmt.Sprintf("Imported %d keys", summary.Keys)}
	add := func(n int64, what string) {
		if n > 0 {
			facts = append(facts, fmt.Sprintf("%s: %d", what, n))
		}
	}
	facts[0] += " in " + time.Since(started).Round(time.Millisecond).String()
	add(summary.Present, "Already there")
	add(summary.Expired, "Expired")
	add(int64(summary.Libraries), "Function libraries")
	add(summary.Changes, "Later changes")
	if c.follow {
		facts = append(facts, "Caught up: clients can move to Flotilla")
	}
	_, err = fmt.Fprintln(out, strings.Join(facts, ". ")+".")
	return err
}

// An importMeter shows an import as a meter does a job, with notes in between.
type importMeter struct {
	out io.Writer

	mu        sync.Mutex
	printed   string
	printedAt time.Time
	drawn     bool
}

func (m *importMeter) show(progress func() importer.Progress, done <-chan struct{}) {
	for {
		select {
		case <-done:
			m.note("")
			return
		case <-time.After(redrawInterval):
			m.update(progress())
		}
	}
}

func (m *importMeter) update(p importer.Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	text := importFacts(p)
	if width := terminalWidth(m.out); width > 0 {
		var job api.Job
		job.Bytes, job.TotalBytes = p.Bytes, p.TotalBytes
		fmt.Fprint(m.out, eraseLine+barLine(job, text, width))
		m.drawn = true
	} else if text != m.printed && time.Since(m.printedAt) >= lineInterval {
		fmt.Fprintln(m.out, text)
		m.printed, m.printedAt = text, time.Now()
	}
}

// note takes the bar off the terminal, and prints text unless it is empty.
func (m *importMeter) note(text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.drawn {
		fmt.Fprint(m.out, eraseLine)
	}
	if text != "" {
		fmt.Fprintln(m.out, printable(text))
	}
}

func importFacts(p importer.Progress) string {
	switch {
	case p.Phase == importer.Following:
		return fmt.Sprintf("following: lag %s, %d changes applied", size(p.Bytes), p.Keys)
	case p.Phase == importer.Waiting || p.Bytes == 0:
		return string(p.Phase)
	case p.TotalBytes > 0:
		return fmt.Sprintf("%s: %d keys, %s/%s", p.Phase, p.Keys, size(p.Bytes), size(p.TotalBytes))
	}
	return fmt.Sprintf("%s: %s", p.Phase, size(p.Bytes))
}
