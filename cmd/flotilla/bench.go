package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
)

const (
	maxBenchClients    = 10_000
	maxBenchPipeline   = 10_000
	maxBenchValueBytes = 16 << 20
	maxBenchKeys       = 100_000_000
	maxBenchRate       = 100_000_000
	maxBenchDuration   = 24 * time.Hour
	// maxBenchFlightBytes bounds the values in all the clients' pipelines, which are held in memory.
	maxBenchFlightBytes = 1 << 30

	usualBenchClients = 48
	benchRowFormat    = "%-8s  %7v  %8v  %10v  %8v  %8v  %8v  %8v\n"
)

type benchCLI struct {
	to                            endpointFlags
	clients, pipeline, keys, rate int
	valueSize                     string
	duration                      time.Duration
	waitAOF                       bool

	valueBytes int
	out        io.Writer
}

func benchCommand() *cobra.Command {
	var c benchCLI
	cmd := &cobra.Command{
		Use:   "bench [WORKLOAD...]",
		Short: "Measure the speed of any server or cluster that speaks the Redis protocol",
		Long: "Measure the speed of any server or cluster that speaks the Redis protocol.\n" +
			"The workloads are " + workloadNames() + ". With none, it runs set and get as Flotilla's\n" +
			"own goals do. It uses only keys under a prefix of its own, and removes them, also after Ctrl-C.\n" +
			"An error reply ends the run.",
		Example: "  flotilla bench --addr 127.0.0.1:7001\n  flotilla bench --addr 127.0.0.1:6379 --waitaof\n" +
			"  flotilla bench set mixed --clients 200 --value-size 1KiB --rate 20000",
		RunE: func(cmd *cobra.Command, names []string) error {
			rows, err := c.rows(names, cmd.Flags().Changed("clients") || cmd.Flags().Changed("pipeline"))
			if err != nil {
				return err
			}
			c.out = cmd.OutOrStdout()
			return c.run(cmd.Context(), rows)
		},
	}
	flags := cmd.Flags()
	c.to.register(flags)
	flags.IntVar(&c.clients, "clients", usualBenchClients, "connections, spread evenly over the masters")
	flags.IntVar(&c.pipeline, "pipeline", 1, "commands in each round trip")
	flags.StringVar(&c.valueSize, "value-size", "64", "`bytes` in a value, such as 64 or 16KiB")
	flags.IntVar(&c.keys, "keys", 100_000, "how many keys to make, and choose from at random")
	flags.DurationVar(&c.duration, "duration", 5*time.Second, "how long each row runs")
	flags.IntVar(&c.rate, "rate", 0, "offer so many commands a second, and time each from when it was due (default as many as are answered)")
	flags.BoolVar(&c.waitAOF, "waitaof", false, "end each pipeline of a workload that writes with WAITAOF 1 1 0")
	return cmd
}

func workloadNames() string {
	var names []string
	for _, w := range load.Workloads("") {
		names = append(names, w.Name)
	}
	return strings.Join(names, ", ")
}

func (c *benchCLI) checkFlags() error {
	valueBytes, err := humanize.ParseBytes(c.valueSize)
	if err != nil || valueBytes < 1 || valueBytes > maxBenchValueBytes {
		return fmt.Errorf("--value-size must be from 1 to %s, such as 64 or 16KiB", size(maxBenchValueBytes))
	}
	c.valueBytes = int(valueBytes)
	within := func(flag string, n, least, most int) error {
		if n < least || n > most {
			return fmt.Errorf("--%s must be from %d to %d", flag, least, most)
		}
		return nil
	}
	if c.duration <= 0 || c.duration > maxBenchDuration {
		return fmt.Errorf("--duration must be more than 0, and at most %gh", maxBenchDuration.Hours())
	}
	return cmp.Or(within("clients", c.clients, 1, maxBenchClients), within("pipeline", c.pipeline, 1, maxBenchPipeline),
		within("keys", c.keys, 1, maxBenchKeys), within("rate", c.rate, 0, maxBenchRate))
}

// rows returns the workloads to run, with their loads filled in. Shaped says that the flags give
// the clients or the pipeline.
func (c *benchCLI) rows(names []string, shaped bool) (rows []load.Workload, err error) {
	if err := c.checkFlags(); err != nil {
		return nil, err
	}
	type wish struct {
		name              string
		clients, pipeline int
	}
	var wishes []wish
	if len(names) == 0 && !shaped {
		wishes = []wish{
			{"set", usualBenchClients, 1}, {"set", 510, 1}, {"set", usualBenchClients, 16},
			{"get", usualBenchClients, 1}, {"get", usualBenchClients, 16},
		}
	} else if len(names) == 0 {
		names = []string{"set", "get"}
	}
	for _, name := range names {
		wishes = append(wishes, wish{name, c.clients, c.pipeline})
	}
	all := load.Workloads(strings.Repeat("v", c.valueBytes))
	for _, wish := range wishes {
		i := slices.IndexFunc(all, func(w load.Workload) bool { return strings.EqualFold(w.Name, wish.name) })
		if i < 0 {
			return nil, fmt.Errorf("there is no workload %q; there are %s", wish.name, workloadNames())
		} else if wish.clients*wish.pipeline*c.valueBytes > maxBenchFlightBytes {
			return nil, fmt.Errorf("--clients times --pipeline times --value-size must be at most %s, and here is %d x %d x %s",
				size(maxBenchFlightBytes), wish.clients, wish.pipeline, size(int64(c.valueBytes)))
		}
		w := all[i]
		w.Load.Clients, w.Load.Pipeline, w.Load.Rate = wish.clients, wish.pipeline, float64(c.rate)
		if c.waitAOF && w.Writes {
			w.Load.Trailer, w.Load.Prompt = load.WaitAOF, load.AskForAcks
		}
		rows = append(rows, w)
	}
	return rows, nil
}

func (c *benchCLI) run(ctx context.Context, rows []load.Workload) error {
	endpoint, err := c.to.endpoint()
	if err != nil {
		return err
	}
	// The keys must be removed when the terminal or the reader of a pipe has gone, too.
	signal.Ignore(syscall.SIGPIPE)
	if !signal.Ignored(syscall.SIGHUP) {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	site := load.Site{Endpoint: endpoint, Prefix: "flotilla-bench:" + rand.Text()[:12] + ":", Keys: c.keys}
	if err := site.Check(ctx, rows, c.valueBytes); err != nil {
		return err
	}
	fmt.Fprintf(c.out, "%s, with %s keys under %s and values of %s. Times are of a round trip, in ms.\n\n",
		printable(endpoint.Addr), humanize.Comma(int64(c.keys)), site.Prefix, size(int64(c.valueBytes)))
	fmt.Fprintf(c.out, benchRowFormat, "WORKLOAD", "CLIENTS", "PIPELINE", "OPS/S", "P50", "P99", "P99.9", "LONGEST")
	err = site.Measure(ctx, rows, c.duration, c.printRow)
	if ctx.Err() != nil && !errors.Is(err, load.ErrKeysLeft) {
		return errors.New("interrupted; the keys have been removed")
	}
	return err
}

func (c *benchCLI) printRow(w load.Workload, r load.Result) {
	ms := func(percentile float64) string { return fmt.Sprintf("%.2f", r.Percentile(percentile).Seconds()*1000) }
	fmt.Fprintf(c.out, benchRowFormat, w.Name, w.Load.Clients, w.Load.Pipeline, humanize.Comma(int64(r.Rate)), ms(50), ms(99), ms(99.9), ms(100))
}
