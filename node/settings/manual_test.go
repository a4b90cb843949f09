package settings

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var rewrite = flag.Bool("rewrite", false, "write the tables of docs/settings.md again")

const (
	manualPath = "../../docs/settings.md"
	tablesMark = "<!-- The rest is written from the table in node/settings: go test ./node/settings -rewrite -->\n"
)

var headings = []string{
	Node:     "A node's own, fixed while it runs",
	Founding: "For founding",
	EachNode: "A node's own, which CONFIG SET changes on all",
	Cluster:  "The cluster's",
	Constant: "Always the same",
}

func code(text string) string {
	if text == "" {
		return "Empty"
	}
	return "`" + text + "`"
}

func tables() string {
	var text strings.Builder
	for scope, heading := range headings {
		fmt.Fprintf(&text, "\n## %s\n\n| Name | Values | Default | Meaning |\n|---|---|---|---|\n", heading)
		for _, s := range table {
			if s.Scope == Scope(scope) {
				values := strings.Trim(s.Type+": "+s.Bounds, ": ")
				fmt.Fprintf(&text, "| %s | %s | %s | %s |\n", code(strings.Join(s.Names(), "`, `")), values, code(s.Default), s.Help)
			}
		}
	}
	return text.String()
}

func TestManualIsUpToDate(t *testing.T) {
	manual, err := os.ReadFile(manualPath)
	require.NoError(t, err)
	prose, written, _ := strings.Cut(string(manual), tablesMark)
	if *rewrite {
		require.NoError(t, os.WriteFile(manualPath, []byte(prose+tablesMark+tables()), 0o644))
		return
	}
	require.Equal(t, tables(), written, "run: go test ./node/settings -rewrite")
}
