package web

import (
	"net/http"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

func TestNodeWithoutPasswordAnswersOnlyToItsOwnNames(t *testing.T) {
	n := harness.Start(t, harness.Config{Nodes: 1, HTTP: true}).Nodes[0]
	for host, want := range map[string]int{
		"localhost:1": http.StatusOK, "[::1]:1": http.StatusOK, "127.0.0.1": http.StatusOK,
		"site.example": http.StatusMisdirectedRequest, "127.0.0.1.site.example:1": http.StatusMisdirectedRequest,
	} {
		named := func(r *http.Request) { r.Host = host }
		assert.Equal(t, want, get(n, "/view.json", named).status, host)
		assert.Equal(t, want, get(n, "/view.json", named, as("default", "anything")).status, host)
		assert.Equal(t, http.StatusOK, get(n, "/healthz", named).status, host)
	}
	linked := func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") }
	assert.Equal(t, http.StatusOK, get(n, "/", linked).status)
	assert.Equal(t, http.StatusForbidden, get(n, "/debug/pprof/heap", linked).status)
	assert.Equal(t, http.StatusMethodNotAllowed, get(n, "/", func(r *http.Request) { r.Method = http.MethodPost }).status)
	assert.Equal(t, http.StatusBadRequest, get(n, "/debug/pprof/profile?seconds=301").status)
	page := get(n, "/")
	assert.Contains(t, page.header.Get("Content-Security-Policy"), "default-src 'none'")
	assert.Equal(t, "nosniff", page.header.Get("X-Content-Type-Options"))
}

func TestEverythingButTheProbesFollowsTheACL(t *testing.T) {
	const secret = "correct-horse"
	n := harness.Prepare(t, harness.Config{Nodes: 1, HTTP: true, Args: []string{
		"--requirepass", secret, "--user", "watcher on >w +info +flotilla|status", "--user", "shop on >s ~* +@all -info", "--user", "gone off >g +@all",
	}}).Nodes[0]
	require.NoError(t, n.Start())
	awaitStatus(t, n, "/readyz", http.StatusOK)
	client := redis.NewClient(&redis.Options{Addr: n.Addr, Password: secret, ClientName: "payroll"})
	defer client.Close()
	require.NoError(t, client.Ping(t.Context()).Err())

	admin, watcher := as("default", secret), as("watcher", "w")
	for path, toWatcher := range map[string]int{
		"/": http.StatusOK, "/page.js": http.StatusOK, "/view.json": http.StatusOK, "/metrics": http.StatusOK,
		"/debug/pprof/": http.StatusForbidden, "/debug/pprof/goroutine?debug=2": http.StatusForbidden,
	} {
		assert.Equal(t, http.StatusUnauthorized, get(n, path).status, path)
		assert.Equal(t, http.StatusUnauthorized, get(n, path, as("gone", "g")).status, path)
		assert.Equal(t, toWatcher, get(n, path, watcher).status, path)
		got := get(n, path, admin)
		assert.Equal(t, http.StatusOK, got.status, path)
		assert.NotContains(t, got.body, secret, path)
	}
	assert.Equal(t, http.StatusForbidden, get(n, "/metrics", as("shop", "s")).status)
	assert.Equal(t, http.StatusNotFound, get(n, "/debug/pprof/cmdline", admin).status)
	assert.Contains(t, get(n, "/view.json", admin).body, "payroll")
	assert.NotContains(t, get(n, "/view.json", watcher).body, "payroll")

	require.NoError(t, client.ACLLogReset(t.Context()).Err())
	assert.Equal(t, http.StatusUnauthorized, get(n, "/", as("watcher", "wrong")).status)
	denials, err := client.ACLLog(t.Context(), 10).Result()
	require.NoError(t, err)
	require.Len(t, denials, 1)
	assert.Equal(t, []string{"auth", "watcher"}, []string{denials[0].Reason, denials[0].Username})

	require.NoError(t, client.ACLDelUser(t.Context(), "watcher").Err())
	assert.Equal(t, http.StatusUnauthorized, get(n, "/metrics", watcher).status)
}

func TestWithTLSOnlyTheProbesDoWithoutAClientCertificate(t *testing.T) {
	c := harness.Start(t, harness.Config{Nodes: 1, HTTP: true, Security: harness.WithTLS})
	n, admin := c.Nodes[0], as("default", harness.Password)
	certified, anonymous := c.Authority.ClientConfig(), c.Authority.ClientConfig()
	anonymous.Certificates = nil
	assert.Equal(t, http.StatusOK, getWith(anonymous, n, "/healthz").status)
	assert.Equal(t, http.StatusForbidden, getWith(anonymous, n, "/metrics", admin).status)
	assert.Equal(t, http.StatusUnauthorized, getWith(certified, n, "/metrics").status)
	assert.Equal(t, http.StatusOK, getWith(certified, n, "/metrics", admin).status)
}
