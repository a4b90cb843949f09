package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

const (
	nameWidth = 64
	missing   = "-"
)

// A table is the widths of its columns, in Markdown. They are fixed, so that a row shows once it is measured.
type table []int

// newTable prints a note and the headings.
func newTable(note, name string, headings ...string) (t table) {
	for _, heading := range headings {
		t = append(t, len(heading))
	}
	fmt.Printf("\n%s\n\n", note)
	t.print(name, headings...)
	fmt.Println("|---" + strings.Repeat("|--:", len(t)) + "|")
	return t
}

func (t table) print(name string, cells ...string) {
	var line strings.Builder
	fmt.Fprintf(&line, "| %-*s |", nameWidth, name)
	for i, width := range t {
		fmt.Fprintf(&line, " %*s |", width, cells[i])
	}
	fmt.Println(line.String())
}

// figure keeps three significant digits.
func figure(x float64) string {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", x), 64) // It has just been printed.
	return humanize.Commaf(rounded)
}

// quantity shows the median of some rounds.
func quantity(rounds []float64, unit string) string {
	if len(rounds) == 0 {
		return missing
	}
	return strings.TrimSpace(figure(middle(rounds)) + " " + unit)
}

func spreadOf(rounds []float64) string {
	if len(rounds) < 2 {
		return missing
	}
	return figure(slices.Min(rounds)) + " to " + figure(slices.Max(rounds))
}

// From here on, a figure of zero is one that was not measured.

func whole(figure float64) string { return format("%.0f", figure) }

func fraction(figure float64) string { return format("%.2f", figure) }

func format(verb string, figure float64) string {
	if figure == 0 {
		return missing
	}
	return fmt.Sprintf(verb, figure)
}

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}
