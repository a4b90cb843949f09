package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
)

func clusterCommand() *cobra.Command {
	var addr string
	var asJSON bool
	cmd := &cobra.Command{
		Use: "cluster", Short: "Look at a running cluster", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().StringVar(&addr, "addr", "127.0.0.1:"+strconv.Itoa(defaultPort), "client address of any node")
	cmd.PersistentFlags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.AddCommand(&cobra.Command{
		Use:     "status",
		Short:   "Show the nodes and shards",
		Example: "  flotilla cluster status --addr 127.0.0.1:7002",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			admin := client.NewAdmin(addr)
			defer admin.Close()
			status, err := admin.Status(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(status)
			}
			return printStatus(cmd.OutOrStdout(), &status)
		},
	})
	return cmd
}

func printStatus(out io.Writer, status *api.Status) error {
	if status.Healthy {
		fmt.Fprintf(out, "Cluster %.8s is healthy.\n", status.Cluster)
	} else {
		fmt.Fprintf(out, "Cluster %.8s is not healthy:\n  %s\n", status.Cluster, strings.Join(status.Problems, "\n  "))
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nNODE\tADDRESS\tSTATE\tLEADS\tCOPIES\tMEMORY")
	for _, n := range status.Nodes {
		state := "down"
		if n.Up {
			state = "up"
		}
		fmt.Fprintf(table, "%.8s\t%s\t%s\t%d\t%d\t%s\n", n.ID, n.Addr, state, n.Leads, n.Copies, humanize.IBytes(uint64(n.Bytes)))
	}
	fmt.Fprintln(table, "\nSHARD\tSLOTS\tLEADER\tKEYS\tMEMORY\tLAG\tREPLICAS")
	for _, s := range status.Shards {
		fmt.Fprintf(table, "%d\t%s\t%s\t%d\t%s\t%d\t%s\n",
			s.ID, s.Slots, cmp.Or(s.Leader, "none"), s.Keys, humanize.IBytes(uint64(s.Bytes)), s.Lag, strings.Join(s.Replicas, " "))
	}
	return table.Flush()
}
