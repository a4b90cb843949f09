// Shop is a small HTTP API that uses all five of the client's patterns. Run it beside `flotilla dev`:
//
//	go run ./client/examples/shop
//	curl -c jar -X POST localhost:8080/login/7
//	curl -b jar localhost:8080/products/tea
//	curl -b jar -X POST localhost:8080/orders/tea
//
// It has no code for failovers: a request that meets one takes a little longer.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/flotilla-kv/flotilla/client"
)

func main() {
	nodes := flag.String("nodes", "127.0.0.1:7001,127.0.0.1:7002,127.0.0.1:7003", "the cluster's nodes")
	listen := flag.String("listen", "127.0.0.1:8080", "where to serve HTTP")
	flag.Parse()
	if err := run(strings.Split(*nodes, ","), *listen); err != nil {
		log.Fatal(err)
	}
}

func run(nodes []string, listen string) error {
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: nodes})
	defer rdb.Close()
	db := newDatabase(product{ID: "tea", Cents: 450, Stock: 100}, product{ID: "mug", Cents: 1200, Stock: 3})
	shop, err := newShop(client.New(rdb), db, client.Limit{Count: 10, Period: time.Second, Burst: 20})
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	parts, ctx := errgroup.WithContext(ctx)
	server := &http.Server{Addr: listen, Handler: shop.routes(), ReadHeaderTimeout: 5 * time.Second}
	parts.Go(func() error {
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	parts.Go(func() error {
		shop.ship(ctx)
		return server.Shutdown(context.Background())
	})
	log.Printf("serving on http://%s", listen)
	return parts.Wait()
}
