package client_test

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
)

func TestEndpointsAreAddressesOrURLs(t *testing.T) {
	for text, want := range map[string]client.Endpoint{
		"host:1":                     {Addr: "host:1"},
		"redis://host":               {Addr: "host:6379"},
		"redis://pass@[::1]:2/":      {Addr: "[::1]:2", Password: "pass"},
		"rediss://me:a%2F%40@host:3": {Addr: "host:3", User: "me", Password: "a/@", TLS: &tls.Config{}},
	} {
		got, err := client.ParseEndpoint(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestABadURLIsNotRepeated(t *testing.T) {
	for _, text := range []string{
		"me:hunter2@host:1", "http://hunter2@host", "redis://me:hunter2%@host", "redis://me:1/hunter2@host",
		"redis://hunter2#x@host", "redis://hunter2?@host", "redis://hunter2@host/3",
	} {
		_, err := client.ParseEndpoint(text)
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
