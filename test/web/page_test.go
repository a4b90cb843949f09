//go:build web

package web

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// keepBusy has a named client send a pipeline at an interval, until the test ends.
func keepBusy(t *testing.T, c *harness.Cluster, name string, reads int, interval time.Duration) {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs(), ClientName: name, ClusterStateReloadInterval: time.Second})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		defer client.Close()
		random := rand.New(rand.NewPCG(1, uint64(reads)))
		for ticks := time.Tick(interval); t.Context().Err() == nil; <-ticks {
			pipeline, key := client.Pipeline(), name+":"+strconv.Itoa(random.IntN(1000))
			pipeline.Incr(t.Context(), key)
			for range reads {
				pipeline.Get(t.Context(), key)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, _ = pipeline.Exec(ctx) // Some fail with the node that is killed.
			cancel()
		}
	})
}

// linger lets the charts fill, for the sake of the pictures.
func linger(d time.Duration) {
	if *screenshots != "" {
		time.Sleep(d)
	}
}

func TestPageShowsAKilledLeaderAndAReshard(t *testing.T) {
	c := harness.Prepare(t, harness.Config{Nodes: 6, Shards: 6, HTTP: true})
	for i, n := range c.Nodes {
		n.Args = append(n.Args, "--zone", fmt.Sprintf("rack-%c", 'a'+i/2))
	}
	require.NoError(t, c.StartAll())
	fill(t, c, 12_000)
	do(t, c.Nodes[0], "config set reshard-rate 1kb")
	keepBusy(t, c, "storefront", 100, 40*time.Millisecond)
	keepBusy(t, c, "checkout", 20, 50*time.Millisecond)
	keepBusy(t, c, "mailer", 2, 200*time.Millisecond)
	p := open(t, c.Nodes[0].URL)
	p.awaitText("#verdict", "Healthy")
	p.awaitText("#clients", "storefront")
	p.awaitText("#latency-now b", "s")
	assert.Equal(t, 6, p.count("#shards tr"))
	linger(12 * time.Second)

	status, err := c.Status()
	require.NoError(t, err)
	var victim *harness.Node
	var led api.Shard
	for _, shard := range status.Shards {
		// The first two nodes show their pages.
		if i := slices.Index(c.Addrs(), shard.Leader); i > 1 {
			victim, led = c.Nodes[i], shard
		}
	}
	require.NotNil(t, victim)
	victim.Kill()
	p.awaitText("#verdict", "1 node is down, and every slot is served")
	p.awaitText(".node.down", victim.Addr)
	p.awaitText("#events", victim.Addr+" stopped answering")
	successor, err := c.LeaderOf(harness.TagIn(led))
	require.NoError(t, err)
	p.awaitText("#events", fmt.Sprintf("Shard %d elected %s", led.ID, successor.Addr))

	p.awaitText("#control", "led by")
	reshard(t, c, slots.Range{1200, 2699}, new(uint32(4)))
	p.awaitText(".job.running", "1200-2699")
	p.awaitText("#slots .moving", "0 → 4")
	if *screenshots != "" {
		do(t, c.Nodes[0], "config set reshard-rate 32kb")
	}
	linger(8 * time.Second)
	p.look("light", wide, "light")
	p.look("dark", wide, "dark")
	p.look("narrow", narrow, "light")

	do(t, c.Nodes[0], "config set reshard-rate 64mb")
	p.awaitText(".job.done", "1,500 of 1,500 slots")
	require.NoError(t, chromedp.Do(p.ctx, chromedp.Navigate(c.Nodes[1].URL)))
	p.awaitText("#events", victim.Addr+" stopped answering")
	p.awaitText("#events", "Slots 1200-2699 moved to shard 4")
}

func TestHostileNamesStayTextAndALostNodeIsAnnounced(t *testing.T) {
	const zone, name = `<img/src="x"/onerror="window.hacked=1">`, `</span><script>window.hacked=1</script><h4>`
	n := harness.Prepare(t, harness.Config{Nodes: 1, HTTP: true, Args: []string{"--zone", zone, "--requirepass", "s3cret"}}).Nodes[0]
	require.NoError(t, n.Start())
	awaitStatus(t, n, "/readyz", http.StatusOK)
	client := redis.NewClient(&redis.Options{Addr: n.Addr, Password: "s3cret", ClientName: name})
	defer client.Close()
	require.NoError(t, client.Ping(t.Context()).Err())

	p := open(t, strings.Replace(n.URL, "//", "//default:s3cret@", 1))
	p.awaitText("#zones h3", zone)
	p.awaitText("#clients", name)
	assert.Zero(t, p.count("main img, main script, main h4"))
	assert.False(t, evaluate[bool](p, `"hacked" in window`))

	n.Kill()
	p.awaitText("#lost", n.Addr+", does not answer")
	p.look("lost", wide, "dark")
	require.NoError(t, n.Start())
	p.awaitText("#pulse", "Live")
	assert.Equal(t, 1, p.count("#lost[hidden]"))
}

// largeSurvey describes 50 nodes and 200 shards. One node is down, and the last shard has no leader.
func largeSurvey() cluster.Survey {
	s := cluster.Survey{Status: api.Status{Cluster: "0123456789", Problems: []string{"shard 199 has no leader"}, Jobs: []api.Job{}}}
	s.Copies, s.Moves = map[uint32][]cluster.Copy{}, []cluster.Move{}
	for i := range 50 {
		s.Status.Nodes = append(s.Status.Nodes, api.Node{
			ID: strconv.Itoa(i), Addr: fmt.Sprintf("10.0.%d.%d:7001", i%3, 10+i), Zone: fmt.Sprint("zone-", i%3), Up: i != 49, Leads: 4, Copies: 12,
		})
	}
	for i, owned := range slots.Split(200) {
		shard := api.Shard{ID: uint32(i), Slots: slots.Ranges{owned}, Keys: 1e6, Bytes: 1 << 28}
		for j := range 3 {
			node := s.Status.Nodes[(i+j)%50]
			s.Copies[shard.ID] = append(s.Copies[shard.ID], cluster.Copy{Addr: node.Addr, State: map[bool]string{true: "current", false: "down"}[node.Up]})
			if shard.Leader == "" && node.Up && i < 199 {
				shard.Leader = node.Addr
			}
		}
		s.Status.Shards = append(s.Status.Shards, shard)
	}
	return s
}

func TestPageOfALargeClusterPutsTroubleFirst(t *testing.T) {
	survey, none := largeSurvey(), []string{}
	routes := http.NewServeMux()
	routes.Handle("/", http.FileServer(http.Dir("../../node/web/page")))
	routes.HandleFunc("/view.json", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]any{
			"now": time.Now().UnixMilli(), "self": survey.Status.Nodes[0].Addr, "status": survey.Status, "copies": survey.Copies,
			"moves": none, "loads": struct{}{}, "history": none, "events": none,
		})
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	p := open(t, server.URL)
	p.awaitText("#verdict", "slots have no leader")
	p.awaitText("#shards tr:first-child", "199no leader")
	p.awaitText("#clients", "may not run CLIENT LIST")
	assert.Equal(t, 50, p.count(".node"))
	assert.Less(t, evaluate[int](p, "document.documentElement.scrollHeight"), 1800)
	p.look("large", wide, "light")
	p.look("large-narrow", narrow, "dark")
}
