package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/node/admin"
	"github.com/flotilla-kv/flotilla/persistence"
)

// A version describes this program. The go tool stamps its release and commit into every build.
type version struct {
	Release   string `json:"release"`
	Commit    string `json:"commit,omitempty"`
	Go        string `json:"go"`
	Platform  string `json:"platform"`
	Redis     string `json:"redis"`
	Entries   int    `json:"entries"`
	Snapshots int    `json:"snapshots"`
	Peers     int    `json:"peer_protocol"`
	Folder    int    `json:"data_folder"`
}

func ownVersion() version {
	shared := peer.OwnVersions()
	v := version{
		Release: "(devel)", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Redis: admin.RedisVersion,
		Entries: shared.Entry, Snapshots: shared.Snapshot, Peers: shared.Protocol, Folder: persistence.Format,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		v.Release = cmp.Or(build.Main.Version, v.Release)
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				v.Commit = setting.Value
			}
		}
	}
	return v
}

func versionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the release, and the versions of its formats",
		Long:  "Print the release, and the versions of its formats. Two releases can share a cluster if their Cluster lines are the same.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			v := ownVersion()
			if asJSON {
				return printJSON(cmd.OutOrStdout(), v)
			}
			p := newPage(cmd.OutOrStdout())
			p.row("Release", v.Release)
			p.row("Commit", v.Commit)
			p.row("Go", v.Go+" "+v.Platform)
			p.row("Answers as", "Redis "+v.Redis)
			p.row("Cluster", peer.OwnVersions())
			p.row("Data folder", v.Folder)
			return p.flush()
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON document")
	return cmd
}
