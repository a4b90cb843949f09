package main

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/flotilla-kv/flotilla/client"
)

// An adminCLI is what the subcommands of `flotilla cluster` share: their flags and, while one
// runs, its client and output.
type adminCLI struct {
	to                     endpointFlags
	asJSON, dryRun, noWait bool

	admin       *client.Admin
	out, errOut io.Writer
}

func clusterCommand() *cobra.Command {
	var c adminCLI
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Look at a running cluster, or change it",
		Long: "Look at a running cluster, or change it, through any of its nodes.\n" +
			"The cluster carries out a change by itself, as a job, so closing this program stops nothing.",
		Example: "  flotilla cluster status --addr 127.0.0.1:7002\n  flotilla cluster rebalance --shards 6 --dry-run",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	c.to.register(cmd.PersistentFlags())
	cmd.PersistentFlags().BoolVar(&c.asJSON, "json", false, "print one JSON document")
	cmd.AddCommand(
		c.statusCommand(), c.jobsCommand(), c.checkCommand(),
		c.reshardCommand(), c.rebalanceCommand(), c.removeNodeCommand(), c.failoverCommand(), c.cancelCommand(),
	)
	return cmd
}

// command makes cmd call run with a client. It takes no arguments unless it says otherwise.
func (c *adminCLI) command(cmd *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		endpoint, err := c.to.endpoint()
		if err != nil {
			return err
		}
		c.admin, c.out, c.errOut = endpoint.Admin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
		defer c.admin.Close()
		if err := run(cmd.Context(), args); err != nil {
			return errors.New(printable(err.Error()))
		}
		return nil
	}
	return cmd
}

// show prints a result as JSON if that was asked for, or else as describe words it.
func show[Result any](c *adminCLI, result Result, describe func(*page, Result)) error {
	if c.asJSON {
		return printJSON(c.out, result)
	}
	p := newPage(c.out)
	describe(p, result)
	return p.flush()
}
