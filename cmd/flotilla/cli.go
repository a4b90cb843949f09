package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/cmd/flotilla/prompt"
)

const historyVariable = "FLOTILLA_HISTORY"

func cliCommand() *cobra.Command {
	var to endpointFlags
	var db uint
	var lastFromInput bool
	cmd := &cobra.Command{
		Use:   "cli [flags] [COMMAND [ARGUMENT...]]",
		Short: "Send commands: at a prompt, from the arguments or from a pipe",
		Long: "Send commands to a cluster, following its redirects. Without a COMMAND this is a prompt with history,\n" +
			"completion and hints, or it runs the lines of a pipe. The exit status is 1 after an error reply.\n" +
			"Flags come before the COMMAND. The history is in ~/.flotilla_history, or $" + historyVariable + " if that is set.",
		Example: "  flotilla cli\n  flotilla cli --addr 127.0.0.1:7002 set greeting hello\n  flotilla cli -x function load < library.lua",
		RunE: func(cmd *cobra.Command, args []string) error {
			endpoint, err := to.endpoint()
			if err != nil {
				return err
			}
			if lastFromInput {
				if args, err = withInput(args, cmd.InOrStdin()); err != nil {
					return err
				}
			}
			return prompt.Run(cmd.Context(), prompt.Config{
				Endpoint: endpoint, DB: db, Command: args, HistoryPath: historyPath(), MaxLineBytes: shard.MaxRequestBytes,
				In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr,
			})
		},
		ValidArgsFunction: func(_ *cobra.Command, args []string, partial string) ([]string, cobra.ShellCompDirective) {
			return prompt.Completions(args, partial), cobra.ShellCompDirectiveNoFileComp
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // As in LRANGE key 0 -1.
	to.register(flags)
	flags.UintVarP(&db, "db", "n", 0, "the database to start in")
	flags.BoolVarP(&lastFromInput, "stdin", "x", false, "read the COMMAND's last argument from standard input")
	return cmd
}

func withInput(args []string, in io.Reader) ([]string, error) {
	if len(args) == 0 {
		return nil, errors.New("--stdin needs a command")
	}
	last, err := io.ReadAll(io.LimitReader(in, shard.MaxRequestBytes+1))
	if len(last) > shard.MaxRequestBytes {
		err = fmt.Errorf("the input is over %s, which is the most that a command holds", size(shard.MaxRequestBytes))
	}
	return append(args, string(last)), err
}

// historyPath returns "" for no history.
func historyPath() string {
	if path, set := os.LookupEnv(historyVariable); set {
		return path
	} else if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".flotilla_history")
	}
	return ""
}
