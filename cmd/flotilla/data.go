package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flotilla-kv/flotilla/cluster"
)

func dataCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "data", Short: "Check or recover the data folders of stopped nodes"}
	cmd.AddCommand(dataCheckCommand(), dataRecoverCommand())
	return cmd
}

func dataCheckCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check DIR",
		Short: "Verify a stopped node's folder",
		Long:  "Verify a stopped node's folder, and say what is wrong where. It changes nothing, and fails if it finds a problem.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := cluster.CheckFolder(args[0])
			if err != nil {
				return err
			}
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), report)
			} else {
				err = printFolderReport(cmd.OutOrStdout(), report)
			}
			if err == nil && len(report.Problems) > 0 {
				err = fmt.Errorf("%s is damaged. Started as it is, the node rebuilds from its peers if they have a majority; "+
					"if they are lost for good, see `flotilla data recover --help`", args[0])
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON document")
	return cmd
}

func printFolderReport(out io.Writer, report cluster.FolderReport) error {
	p := newPage(out)
	if report.Cluster != "" {
		p.line("Node %s of cluster %s.", shortID(report.Node), shortID(report.Cluster))
		p.line("")
		p.row("REPLICA", "GROUP", "SNAPSHOT AT", "SOUND UP TO", "KEYS")
		for _, r := range report.Replicas {
			p.row(r.Number, r.Group, r.SnapshotIndex, r.LastIndex, r.Keys)
		}
		p.line("")
	}
	if len(report.Problems) == 0 {
		p.line("No problems found.")
	} else {
		p.line("Problems:")
		p.list(report.Problems)
	}
	return p.flush()
}

func dataRecoverCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "recover DIR [OTHER-DIR...]",
		Short: "Start a new cluster from survivors, after a majority is lost for good",
		Long: "Make DIR the one node of a new cluster, with the best of the data in DIR and in the other folders.\n" +
			"Acknowledged writes may be missing from it. Stop every node first, and give all the folders that are left.\n" +
			"The other folders are only read, and the original files of DIR are kept inside it.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, dirs []string) error {
			recovery, err := cluster.PlanRecovery(dirs)
			if err != nil {
				return err
			}
			defer recovery.Close()
			if err := printRecovery(cmd.OutOrStdout(), recovery, dirs[0]); err != nil {
				return err
			}
			if !yes && !agrees(cmd) {
				return errors.New("nothing was changed; answer yes, or pass --yes")
			}
			originals, err := recovery.Apply()
			if err != nil {
				return err
			}
			p := newPage(cmd.OutOrStdout())
			p.line("Done. The original files are in %s.", originals)
			p.line("Start a node on %s, and then join the others to it with empty folders.", dirs[0])
			return p.flush()
		},
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmd
}

func printRecovery(out io.Writer, r *cluster.Recovery, dir string) error {
	p := newPage(out)
	p.line("%s will hold all the shards of a new cluster, which nodes of cluster %s cannot join.", dir, shortID(r.Cluster))
	p.line("")
	p.row("SHARD", "SLOTS", "KEYS", "FROM")
	for _, s := range r.Sources {
		p.row(s.Shard, s.Slots, s.Keys, s.Dir)
	}
	p.line("")
	p.line("What may be missing:")
	if len(r.Lost) > 0 {
		p.line("  No copy of slots %s is left. They come back EMPTY.", r.Lost)
	}
	p.list(r.Warnings)
	p.line("  Acknowledged writes that had not reached these copies are lost.")
	p.line("  The last writes that had reached them are kept, even if their clients were told that they failed.")
	p.line("")
	return p.flush()
}

func agrees(cmd *cobra.Command) bool {
	fmt.Fprint(cmd.OutOrStdout(), "Type yes to go on: ")
	answers := make(chan string, 1)
	go func() { // It ends with the process at the latest.
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- answer
	}()
	select {
	case answer := <-answers:
		return strings.EqualFold(strings.TrimSpace(answer), "yes")
	case <-cmd.Context().Done():
		return false
	}
}
