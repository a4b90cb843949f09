package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/test/harness"
)

type shopper struct {
	t    *testing.T
	url  string
	http *http.Client
}

func newShopper(t *testing.T, url string) shopper {
	jar, _ := cookiejar.New(nil)
	return shopper{t, url, &http.Client{Jar: jar}}
}

// expect makes a request once, and returns the body of its response.
func (s shopper) expect(status int, method, path string) []byte {
	request, _ := http.NewRequest(method, s.url+path, nil)
	response, err := s.http.Do(request)
	if !assert.NoError(s.t, err) {
		return nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	assert.Equal(s.t, status, response.StatusCode, "%s %s: %s", method, path, body)
	return body
}

func TestShopServesEveryRequestWhileANodeIsKilled(t *testing.T) {
	const shoppers, stock, ordersPerPhase = 6, 1_000_000, 60
	logging.Disable()
	cluster := harness.Start(t, harness.Config{})
	rdb := cluster.ClusterClient()
	defer rdb.Close()
	db := newDatabase(product{ID: "tea", Stock: stock}, product{ID: "mug"})
	shop, err := newShop(client.New(rdb), db, client.Limit{Count: stock, Period: time.Second})
	require.NoError(t, err)
	server := httptest.NewServer(shop.routes())
	defer server.Close()

	var shipping, shopping sync.WaitGroup
	var ordered atomic.Int64
	open, closeShop := context.WithCancel(t.Context())
	busy, leave := context.WithCancel(open)
	defer shipping.Wait()
	defer closeShop()
	defer shopping.Wait()
	defer leave()
	shipping.Go(func() { shop.ship(open) })
	for i := range shoppers {
		shopping.Go(func() {
			for s := newShopper(t, server.URL); busy.Err() == nil && !t.Failed(); ordered.Add(1) {
				s.expect(http.StatusOK, http.MethodPost, "/login/"+strconv.Itoa(i))
				s.expect(http.StatusOK, http.MethodGet, "/products/tea")
				s.expect(http.StatusOK, http.MethodPost, "/orders/tea")
			}
		})
	}
	awaitMoreOrders := func() {
		goal := ordered.Load() + ordersPerPhase
		require.Eventually(t, func() bool { return ordered.Load() >= goal }, harness.Patience, 10*time.Millisecond)
	}
	awaitMoreOrders()
	leader, err := cluster.LeaderOf("{lock:stock:tea}")
	require.NoError(t, err)
	leader.Kill()
	awaitMoreOrders()
	leave()
	shopping.Wait()

	require.NoError(t, cluster.Await(func() error {
		db.mu.Lock()
		defer db.mu.Unlock()
		if len(db.shipped) != int(ordered.Load()) {
			return fmt.Errorf("%d of %d orders are shipped", len(db.shipped), ordered.Load())
		}
		return nil
	}))
	last := newShopper(t, server.URL)
	last.expect(http.StatusUnauthorized, http.MethodGet, "/products/tea")
	last.expect(http.StatusOK, http.MethodPost, "/login/last")
	last.expect(http.StatusNotFound, http.MethodGet, "/products/cake")
	last.expect(http.StatusConflict, http.MethodPost, "/orders/mug")
	var tea product
	require.NoError(t, json.Unmarshal(last.expect(http.StatusOK, http.MethodGet, "/products/tea"), &tea))
	assert.Equal(t, stock-int(ordered.Load()), tea.Stock)

	shop.limiter, err = client.NewSmoothLimiter(shop.locks, "strict", client.Limit{Count: 1, Period: time.Hour})
	require.NoError(t, err)
	last.expect(http.StatusOK, http.MethodGet, "/products/tea")
	last.expect(http.StatusTooManyRequests, http.MethodGet, "/products/tea")
}
