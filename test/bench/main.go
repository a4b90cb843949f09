// Bench compares Flotilla's speed and memory with those of Redis 8.8, on this machine. It finds
// Redis's programs in the folder that REDIS88_BIN names. Run it with -help for its flags.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// options are the flags, and what a suite has made of them.
type options struct {
	suites, only, addr string
	rows               *regexp.Regexp
	duration           time.Duration
	rounds, pipeline   int
	scale              float64
	dir, out, charts   string

	suite        string // The one that is running.
	ours, theirs starter
	// durable are the kinds of Redis with WAITAOF that a row of writes is also measured on.
	durable []int
}

const usualRounds = 3

var suites = map[string]func(options) error{
	"goals": goalsSuite, "calm": calmSuite, "wide": wideSuite, "cloud": cloudSuite, "latency": latencySuite, "report": report,
	"types": typesSuite, "scripts": scriptsSuite, "standalone": standaloneSuite,
	"memory": memorySuite, "reshard": reshardSuite, "idle": idleSuite, "import": importSuite, "tls": tlsSuite, "metrics": metricsSuite, "restart": restartSuite,
	"eviction": evictionSuite,
}

func suiteNames() string { return strings.Join(slices.Sorted(maps.Keys(suites)), ", ") }

func main() {
	o := options{rows: regexp.MustCompile(""), ours: flotillaWith(usualShards), theirs: usualRedis.start, durable: []int{waitingRedis}}
	flag.StringVar(&o.suites, "suite", "goals,calm,latency,cloud,wide,types,scripts,standalone,memory,reshard,idle,import,tls,metrics,restart,report", "the suites to run, with commas between them: "+suiteNames())
	flag.Func("rows", "run only the rows whose names match this `regexp`", func(text string) (err error) {
		o.rows, err = regexp.Compile(text)
		return err
	})
	flag.StringVar(&o.only, "only", "", "measure one side alone: flotilla or redis")
	flag.StringVar(&o.addr, "addr", "", "measure the running cluster at `host:port` alone; overwrites and deletes keys under bench:")
	flag.DurationVar(&o.duration, "duration", 0, "the length of a round (default 1s; 400ms for wide and types, 5s for idle, 3s for metrics, 10m for calm)")
	flag.IntVar(&o.rounds, "rounds", 0, "rounds for each figure, of which the median is shown (default 3; 5 for goals)")
	flag.IntVar(&o.pipeline, "pipeline", 16, "ops in a round trip, in the types suite")
	flag.Float64Var(&o.scale, "scale", 1, "multiplies the amount of data")
	flag.StringVar(&o.dir, "dir", "", "where to keep the servers' files, which should be a real disk (default the temporary folder)")
	flag.StringVar(&o.out, "out", "bin/bench", "where to save results, in a file for each suite and scale")
	flag.StringVar(&o.charts, "charts", "docs", "where the report suite draws charts of the saved results")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(o options) (err error) {
	names, err := o.validate()
	if err != nil {
		return err
	}
	if o.dir, err = os.MkdirTemp(o.dir, "flotilla-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(o.dir)

	interrupted, done := make(chan os.Signal, 1), make(chan error, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	for _, name := range names {
		go func() { done <- o.runSuite(name) }()
		select {
		case <-interrupted:
			return errors.New("interrupted")
		case err := <-done:
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

func (o options) runSuite(name string) error {
	if o.suite = name; name != "goals" {
		o.rounds = cmp.Or(o.rounds, usualRounds)
	}
	defer func(start time.Time) {
		fmt.Fprintf(os.Stderr, "\n%s took %v\n", name, time.Since(start).Round(time.Second))
	}(time.Now())
	return suites[name](o)
}

// validate returns the names of the suites to run.
func (o options) validate() ([]string, error) {
	names := strings.Split(o.suites, ",")
	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case slices.ContainsFunc(names, func(name string) bool { return suites[name] == nil }):
		return nil, errors.New("-suite takes " + suiteNames())
	case !slices.Contains([]string{"", "flotilla", "redis"}, o.only):
		return nil, errors.New("-only takes flotilla or redis")
	case o.rounds < 0 || o.pipeline < 1 || o.scale <= 0 || o.duration < 0:
		return nil, errors.New("-rounds, -pipeline, -scale and -duration must be positive")
	case o.addr != "" && slices.ContainsFunc(names, func(name string) bool { return name != "types" && name != "scripts" }):
		return nil, errors.New("the other suites need fresh servers: with -addr, give -suite types,scripts")
	}
	return names, nil
}

func (o options) wants(row string) bool { return o.rows.MatchString(row) }

func (o options) scaled(n int) int { return max(1, int(float64(n)*o.scale)) }
