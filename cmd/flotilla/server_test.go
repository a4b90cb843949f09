package main

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheErrorAboutAFlagRepeatsNoSecret(t *testing.T) {
	cmd := serverCommand()
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	cmd.SetArgs([]string{"--user", "a on >hunter2 +nosuch"})
	err := cmd.Execute()
	require.ErrorContains(t, err, "--user: the user a: Unknown command")
	assert.NotContains(t, err.Error(), "hunter2")
}
