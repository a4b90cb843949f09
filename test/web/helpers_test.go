// Package web tests the HTTP port on real clusters. The tests that need Chromium or promtool have
// the build tag web.
package web

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

type answer struct {
	status int // Zero if there was none.
	header http.Header
	body   string
}

type option func(*http.Request)

func as(user, password string) option {
	return func(r *http.Request) { r.SetBasicAuth(user, password) }
}

func get(n *harness.Node, path string, options ...option) answer {
	return getWith(nil, n, path, options...)
}

func getWith(secure *tls.Config, n *harness.Node, path string, options ...option) answer {
	request, _ := http.NewRequest(http.MethodGet, n.URL+path, nil)
	request.Close = true
	for _, apply := range options {
		apply(request)
	}
	response, err := (&http.Client{Timeout: harness.Patience, Transport: &http.Transport{TLSClientConfig: secure}}).Do(request)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(body)}
}

func awaitStatus(t *testing.T, n *harness.Node, path string, want int) {
	t.Helper()
	require.NoError(t, harness.Await(func() error {
		if got := get(n, path); got.status != want {
			return fmt.Errorf("%s%s answers %d, not %d: %s", n.URL, path, got.status, want, got.body)
		}
		return nil
	}))
}

func do(t *testing.T, n *harness.Node, line string) {
	t.Helper()
	_, err := n.Do(strings.Fields(line)...)
	require.NoError(t, err, line)
}

// scrape returns the sum over nodes of each series, by its name and labels.
func scrape(t *testing.T, nodes ...*harness.Node) map[string]float64 {
	t.Helper()
	sums := map[string]float64{}
	for _, n := range nodes {
		got := get(n, "/metrics")
		require.Equal(t, http.StatusOK, got.status, got.body)
		for line := range strings.Lines(got.body) {
			if words := strings.Fields(line); len(words) == 2 {
				value, err := strconv.ParseFloat(words[1], 64)
				require.NoError(t, err, line)
				sums[words[0]] += value
			}
		}
	}
	return sums
}

// fill writes keys of a KiB, in all shards.
func fill(t *testing.T, c *harness.Cluster, keys int) {
	t.Helper()
	client := c.ClusterClient()
	defer client.Close()
	pipeline, value := client.Pipeline(), strings.Repeat("v", 1024)
	for i := range keys {
		pipeline.Set(t.Context(), "key:"+strconv.Itoa(i), value, 0)
	}
	_, err := pipeline.Exec(t.Context())
	require.NoError(t, err)
}
