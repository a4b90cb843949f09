package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flotilla-kv/flotilla/node"
	"github.com/flotilla-kv/flotilla/node/settings"
)

var defaultPort = settings.Defaults().Port

func serverCommand() *cobra.Command {
	flagged := settings.Texts{}
	var tethered bool
	cmd := &cobra.Command{
		Use:   "server [FILE]",
		Short: "Run one node",
		Long: "Run one node. Give every founder the same --join list; they may start in any order.\n" +
			"The same command line restarts the node. Peers use the port plus 10000.\n" +
			"FILE is in redis.conf syntax, and has the same names as the flags, which override it.",
		Example: "  flotilla server --port 7001 --dir data/1 --shards 3 --join 127.0.0.1:7001,127.0.0.1:7002,127.0.0.1:7003",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := configOf(args, flagged)
			if err != nil {
				return err
			}
			ctx, stop := context.WithCancel(cmd.Context())
			defer stop()
			if tethered {
				go func() {
					_, _ = io.Copy(io.Discard, os.Stdin)
					stop()
				}()
			}
			return runNode(ctx, cfg)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	for _, s := range settings.All() {
		for _, name := range s.Names() {
			flag := flags.VarPF(settingFlag{s, flagged}, name, "", s.Help)
			flag.Hidden = name != s.Name || s.Scope == settings.Constant
		}
	}
	cmd.SetFlagErrorFunc(withoutSecret)
	flags.BoolVar(&tethered, "tethered", false, "stop when standard input closes")
	_ = flags.MarkHidden("tethered") // It is how the nodes of `flotilla dev` avoid outliving it.
	return cmd
}

// configOf reads the file, if one is named, and lays the environment and then the flags over it.
func configOf(args []string, flagged settings.Texts) (node.Config, error) {
	cfg := node.Config{Given: settings.Texts{}}
	if len(args) > 0 {
		file, err := settings.ReadFile(args[0])
		if err != nil {
			return cfg, err
		}
		cfg.Given, cfg.NotFollowed = file.Given, file.NotFollowed()
	}
	secrets, err := settings.FromEnvironment()
	maps.Copy(cfg.Given, secrets)
	maps.Copy(cfg.Given, flagged)
	return cfg, err
}

// withoutSecret keeps a secret out of the error about its flag, which may end up in a log.
func withoutSecret(_ *cobra.Command, err error) error {
	if invalid, is := errors.AsType[*pflag.InvalidValueError](err); is {
		if f, is := invalid.GetFlag().Value.(settingFlag); is && f.setting.Secret {
			return fmt.Errorf("--%s: %w", f.setting.Name, invalid.Unwrap())
		}
	}
	return err
}

// A settingFlag adds what it is given to texts.
type settingFlag struct {
	setting *settings.Setting
	texts   settings.Texts
}

func (f settingFlag) Type() string          { return f.setting.Type }
func (f settingFlag) String() string        { return f.setting.Default }
func (f settingFlag) Set(text string) error { return f.texts.Add(f.setting, text) }
