package admin

import (
	"bytes"
	"maps"
	"slices"
	"strconv"

	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/fsm/glob"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() { register(map[string]handler{"config|get": (*Admin).configGet}) }

// config returns the settings that Redis has a name for, as they are here.
func (a *Admin) config() map[string]string {
	s, encodings := a.settings, value.DefaultConfig(0)
	config := map[string]string{
		"appendfsync": "always", "appendonly": "yes", "save": "", "bind": s.Bind, "dir": s.Dir,
		"cluster-enabled": "yes", "cluster-require-full-coverage": "no",
		"maxmemory-policy": "noeviction", "notify-keyspace-events": "",
	}
	for name, n := range map[string]int{
		"port": s.Port, "maxclients": s.MaxClients, "maxmemory": int(s.MaxMemory), "databases": keyspace.Databases,
		"timeout": 0, "proto-max-bulk-len": shard.MaxRequestBytes,
		"auto-aof-rewrite-min-size": int(s.SnapshotBytes), "auto-aof-rewrite-percentage": 100,
		"hash-max-listpack-entries": encodings.HashMaxListpackEntries,
		"hash-max-listpack-value":   encodings.HashMaxListpackValue,
		"list-max-listpack-size":    -2, // Redis's code for 8 KiB.
		"set-max-intset-entries":    encodings.SetMaxIntsetEntries,
		"set-max-listpack-entries":  encodings.SetMaxListpackEntries,
		"set-max-listpack-value":    encodings.SetMaxListpackValue,
		"zset-max-listpack-entries": encodings.ZSetMaxListpackEntries,
		"zset-max-listpack-value":   encodings.ZSetMaxListpackValue,
		"stream-node-max-entries":   encodings.StreamNodeMaxEntries,
		"stream-node-max-bytes":     encodings.StreamNodeMaxBytes,
		"hll-sparse-max-bytes":      encodings.HLLSparseMaxBytes,
	} {
		config[name] = strconv.Itoa(n)
	}
	return config
}

func (a *Admin) configGet(out *resp.Writer, args [][]byte) error {
	config := a.config()
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(config)), func(name string) bool {
		return !slices.ContainsFunc(args[2:], func(pattern []byte) bool { return glob.Match(bytes.ToLower(pattern), []byte(name)) })
	})
	out.Map(len(names))
	for _, name := range names {
		writeTexts(out, name, config[name])
	}
	return nil
}
