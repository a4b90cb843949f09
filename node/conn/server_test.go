package conn

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/node/admin"
	"github.com/flotilla-kv/flotilla/node/settings"
	"github.com/flotilla-kv/flotilla/node/stats"
)

func TestStoppingNodeLingersOnlyWhileItHasClientsToRedirect(t *testing.T) {
	for name, c := range map[string]struct {
		mode      admin.Mode
		redirects int
		want      time.Duration
	}{
		"no cluster client":     {admin.StandaloneMode, 0, 0},
		"an idle client":        {admin.ClusterMode, 0, lingerQuiet},
		"a client that learns":  {admin.ClusterMode, 1, 2 * lingerQuiet},
		"one that never learns": {admin.ClusterMode, 100, lingerTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &Server{Figures: stats.New(&settings.Current{}), conns: map[int64]*Conn{1: {mode: c.mode}}}
			for i := range c.redirects {
				redirect := time.AfterFunc(time.Duration(i+1)*lingerQuiet/3, func() { s.Figures.CountError([]byte("MOVED 1 127.0.0.1:7001")) })
				defer redirect.Stop()
			}
			started := time.Now()
			s.Linger()
			assert.Equal(t, c.want, time.Since(started), name)
		})
	}
}
