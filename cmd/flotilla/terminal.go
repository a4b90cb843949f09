package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"golang.org/x/sys/unix"
)

// printable spells out the characters of text that could steer a terminal, or hide other text.
// It writes them as JSON does, so it leaves the meaning of compact JSON alone.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// printableLines is printable for text whose lines and indents are meant.
func printableLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\t", "  "), "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

func printJSON[Document any](out io.Writer, document Document) error {
	text, err := json.Marshal(document)
	if err == nil {
		_, err = fmt.Fprintln(out, printable(string(text)))
	}
	return err
}

// terminalWidth returns the columns of out, or 0 unless it is a terminal that can redraw a line.
func terminalWidth(out io.Writer) int {
	file, ok := out.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0
	}
	window, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ)
	if err != nil {
		return 0
	}
	return cmp.Or(int(window.Col), 80)
}

// A page is lines and tables for a person to read. All that it prints is made printable.
type page struct {
	text  strings.Builder
	table *tabwriter.Writer
	out   io.Writer
}

func newPage(out io.Writer) *page {
	p := &page{out: out}
	p.table = tabwriter.NewWriter(&p.text, 0, 0, 2, ' ', 0)
	return p
}

// line also ends a table.
func (p *page) line(format string, args ...any) {
	fmt.Fprintln(p.table, printable(fmt.Sprintf(format, args...)))
}

func (p *page) list(items []string) {
	for _, item := range items {
		p.line("  %s", item)
	}
}

// row adds a row to a table. An empty cell shows as a dash.
func (p *page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cmp.Or(printable(fmt.Sprint(cell)), "-")
	}
	fmt.Fprintln(p.table, strings.Join(texts, "\t"))
}

func (p *page) flush() error {
	_ = p.table.Flush() // A strings.Builder does not fail.
	_, err := io.WriteString(p.out, p.text.String())
	return err
}

func shortID(id string) string { return fmt.Sprintf("%.8s", id) }
