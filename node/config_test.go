package node

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/node/settings"
)

func TestProtectedModeAllowsOnlyLoopback(t *testing.T) {
	for bind, allowed := range map[string]bool{"127.0.0.1": true, "::1": true, "localhost": true, "0.0.0.0": false, "192.0.2.1": false} {
		_, err := Config{Given: settings.Texts{"dir": t.TempDir(), "bind": bind}, Protected: true}.values()
		assert.Equal(t, allowed, err == nil, "%s: %v", bind, err)
	}
}
