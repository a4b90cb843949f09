// Command flotilla runs and operates a Redis Cluster that never loses an acknowledged write.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"
)

func main() {
	root := &cobra.Command{
		Use:           "flotilla",
		Short:         "A Redis Cluster that never loses an acknowledged write",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(serverCommand(), devCommand(), clusterCommand(), backupCommand(), dataCommand(), importCommand())
	logging.Disable() // go-redis would repeat on stderr the errors that it returns.

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "flotilla:", printableLines(err.Error()))
		os.Exit(1)
	}
}
