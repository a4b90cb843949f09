// Command flotilla runs and operates a Redis Cluster that never loses an acknowledged write.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/prompt"
)

func main() {
	root := &cobra.Command{
		Use:           "flotilla",
		Short:         "A Redis Cluster that never loses an acknowledged write",
		Version:       ownVersion().Release,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(serverCommand(), devCommand(), cliCommand(), clusterCommand(), backupCommand(), dataCommand(), importCommand(), benchCommand(), versionCommand())
	logging.Disable() // go-redis would repeat on stderr the errors that it returns.

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if err := root.ExecuteContext(ctx); err != nil {
		if !errors.Is(err, prompt.ErrReported) {
			fmt.Fprintln(os.Stderr, "flotilla:", printableLines(err.Error()))
		}
		os.Exit(1)
	}
}
