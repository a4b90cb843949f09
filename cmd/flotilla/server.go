package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flotilla-kv/flotilla/node"
	"github.com/flotilla-kv/flotilla/persistence"
)

const (
	defaultPort        = 7001
	defaultReshardRate = 64 << 20
)

func serverCommand() *cobra.Command {
	var cfg node.Config
	var logLevel string
	var tethered bool
	cmd := &cobra.Command{
		Use:   "server --port PORT --dir DIR",
		Short: "Run one node",
		Long: "Run one node. Give every founder the same --join list; they may start in any order.\n" +
			"The same command line restarts the node. Peers use the port plus 10000.",
		Example: "  flotilla server --port 7001 --dir data/1 --shards 3 --join 127.0.0.1:7001,127.0.0.1:7002,127.0.0.1:7003",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var level slog.Level
			if level.UnmarshalText([]byte(logLevel)) != nil {
				return fmt.Errorf("--log-level must be debug, info, warn or error, not %q", logLevel)
			}
			ctx, stop := context.WithCancel(cmd.Context())
			defer stop()
			if tethered {
				go func() {
					_, _ = io.Copy(io.Discard, os.Stdin)
					stop()
				}()
			}
			return node.Run(ctx, cfg, slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})))
		},
	}
	cfg.SnapshotBytes, cfg.ReshardRate = persistence.DefaultSnapshotBytes, defaultReshardRate
	flags := cmd.Flags()
	flags.IntVar(&cfg.Port, "port", defaultPort, "port for clients")
	flags.IntVar(&cfg.StandalonePort, "standalone-port", 0, "port that looks like a standalone Redis, and serves every key")
	flags.StringVar(&cfg.Dir, "dir", "", "data folder")
	flags.StringSliceVar(&cfg.Join, "join", nil, "client addresses or host names of the founders, or of any running members")
	flags.IntVar(&cfg.Shards, "shards", 1, "number of shards in a new cluster")
	flags.IntVar(&cfg.Replicas, "replicas", 3, "copies of each shard in a new cluster")
	flags.StringVar(&cfg.Bind, "bind", "127.0.0.1", "address to listen on")
	flags.StringVar(&cfg.Announce, "announce", "", "HOST:PORT that clients and peers are given (default: the bound address)")
	flags.StringVar(&cfg.Zone, "zone", "", "failure domain, such as a rack; a shard's copies go to different ones")
	flags.DurationVar(&cfg.ReplaceAfter, "replace-after", 10*time.Minute, "how long a node may be dead before its copies are rebuilt elsewhere")
	flags.Var((*byteSize)(&cfg.ReshardRate), "reshard-rate", "most bytes a second that the node copies in slot moves")
	flags.IntVar(&cfg.MaxClients, "maxclients", 10000, "most client connections")
	flags.Var((*byteSize)(&cfg.MaxMemory), "maxmemory", "most data to hold, in all copies (default: half the machine's memory)")
	flags.Var((*byteSize)(&cfg.SnapshotBytes), "snapshot-bytes", "least growth of the log between snapshots")
	flags.StringVar(&logLevel, "log-level", "info", "debug, info, warn or error")
	flags.BoolVar(&tethered, "tethered", false, "stop when standard input closes")
	_ = flags.MarkHidden("tethered") // It is how the nodes of `flotilla dev` avoid outliving it.
	return cmd
}

// byteSize is a flag such as 64MiB or 2GB.
type byteSize int64

func (b *byteSize) Type() string { return "size" }

func (b *byteSize) String() string {
	if *b == 0 {
		return "0"
	}
	return humanize.IBytes(uint64(*b))
}

func (b *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64/2 {
		return errors.New("give a size such as 1048576, 64MiB or 2GB")
	}
	*b = byteSize(n)
	return nil
}
