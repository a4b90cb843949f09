package settings

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-kv/flotilla/test/manual"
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
	manual.RequireCurrent(t, "../../docs/settings.md", "node/settings", tables())
}
