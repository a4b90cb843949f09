package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const metricsNote = `Two clusters of 3 nodes and 3 shards take turns. One has no HTTP port, and each node of the other
is scraped every second. Each figure is from the median of %d rounds of %v.`

func metricsSuite(o options) error {
	o.duration = cmp.Or(o.duration, 3*time.Second)
	datasets := o.wanted([]dataset{o.stringRows(100_000, 64, crowd{usualClients, 1}, crowd{usualClients, 16})})
	if len(datasets) == 0 {
		return nil
	}
	t := newTable(fmt.Sprintf(metricsNote, o.rounds, o.duration), "Metrics, ops/s", "Port off", " Scraped", "ratio")
	return flotillaWith(usualShards).with(o, func(off *target) error {
		return starter(startScraped).with(o, func(on *target) error {
			return o.raceOn(datasets[0], []side{{target: off, contender: flotilla}, {target: on, contender: scrapedFlotilla}}, func(r row, out outcome) {
				t.print(r.name, whole(out[flotilla].Rate), whole(out[scrapedFlotilla].Rate), format("%.3f", ratio(out[scrapedFlotilla].Rate, out[flotilla].Rate)))
			})
		})
	})
}

func startScraped(dir string) (*target, error) {
	t, err := startFlotilla(dir, harness.Config{Shards: usualShards, HTTP: true})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var scrapers errgroup.Group
	for _, url := range t.urls {
		scrapers.Go(func() error { return scrapeEverySecond(ctx, url+"/metrics") })
	}
	stop := t.stop
	t.stop = func() error {
		cancel()
		return errors.Join(scrapers.Wait(), stop())
	}
	return t, nil
}

func scrapeEverySecond(ctx context.Context, url string) error {
	client := http.Client{Timeout: harness.Patience}
	for ticks := time.Tick(time.Second); ctx.Err() == nil; <-ticks {
		response, err := client.Get(url)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, response.Body)
		if err := errors.Join(err, response.Body.Close()); err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", url, response.Status)
		}
	}
	return nil
}
