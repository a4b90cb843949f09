package admin

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/node/settings"
)

func init() { register(map[string]handler{"info": (*Admin).info}) }

// fields builds the name:value lines of INFO and CLUSTER INFO.
type fields struct{ strings.Builder }

func (f *fields) text(name, value string)     { f.WriteString(name + ":" + value + "\r\n") }
func (f *fields) number(name string, n int64) { f.text(name, strconv.FormatInt(n, 10)) }

func (f *fields) decimal(name string, x float64) { f.text(name, strconv.FormatFloat(x, 'f', 2, 64)) }

// size writes a number of bytes, and then again for people.
func (f *fields) size(name string, bytes int64) {
	f.number(name, bytes)
	f.text(name+"_human", strings.NewReplacer(" ", "", "iB", "").Replace(humanize.IBytes(uint64(bytes))))
}

type section struct {
	title string
	write func(*Admin, *fields)
}

var sentinelSections = []section{
	{"Server", (*Admin).serverInfo},
	{"Clients", (*Admin).clientsInfo},
	{"CPU", (*Admin).cpuInfo},
	{"Sentinel", (*Admin).sentinelInfo},
}

var sections = []section{
	{"Server", (*Admin).serverInfo},
	{"Clients", (*Admin).clientsInfo},
	{"Memory", (*Admin).memoryInfo},
	{"Persistence", (*Admin).persistenceInfo},
	{"Stats", (*Admin).statsInfo},
	{"Replication", (*Admin).replicationInfo},
	{"CPU", (*Admin).cpuInfo},
	{"Commandstats", (*Admin).commandStatsInfo},
	{"Errorstats", (*Admin).errorStatsInfo},
	{"Latencystats", (*Admin).latencyStatsInfo},
	{"Cluster", (*Admin).clusterModeInfo},
	{"Keyspace", (*Admin).keyspaceInfo},
}

// longSections are left out unless they are asked for, by name or with all.
var longSections = []string{"Commandstats", "Latencystats"}

func (a *Admin) info(out *resp.Writer, args [][]byte) error {
	asked := func(name string) bool {
		return slices.ContainsFunc(args[1:], func(arg []byte) bool { return strings.EqualFold(string(arg), name) })
	}
	all, usual := asked("all") || asked("everything"), len(args) == 1 || asked("default")
	var f fields
	shown := sections
	if a.mode == SentinelMode {
		shown = sentinelSections
	}
	for _, section := range shown {
		if !all && !asked(section.title) && (!usual || slices.Contains(longSections, section.title)) {
			continue
		}
		if f.Len() > 0 {
			f.WriteString("\r\n")
		}
		f.WriteString("# " + section.title + "\r\n")
		section.write(a, &f)
	}
	out.Verbatim(f.String())
	return nil
}

func (a *Admin) serverInfo(f *fields) {
	f.text("redis_version", RedisVersion)
	if build, ok := debug.ReadBuildInfo(); ok {
		f.text("flotilla_version", build.Main.Version)
	}
	f.text("redis_mode", string(a.mode))
	f.text("os", runtime.GOOS+" "+runtime.GOARCH)
	f.number("arch_bits", strconv.IntSize)
	f.number("process_id", int64(os.Getpid()))
	f.number("goroutines", int64(runtime.NumGoroutine()))
	f.text("run_id", a.runID)
	f.number("tcp_port", int64(a.port()))
	f.number("server_time_usec", time.Now().UnixMicro())
	f.number("uptime_in_seconds", int64(time.Since(a.started)/time.Second))
	f.number("uptime_in_days", int64(time.Since(a.started)/(24*time.Hour)))
}

func (a *Admin) clientsInfo(f *fields) {
	stats := a.clients()
	f.number("connected_clients", int64(stats.Connected))
	f.number("maxclients", int64(a.cluster.Settings().MaxClients))
	f.number("blocked_clients", int64(stats.Blocked))
	f.number("tracking_clients", int64(stats.Tracking.Clients))
	f.number("pubsub_clients", int64(stats.Subscribed))
}

func (a *Admin) memoryInfo(f *fields) {
	m := a.figures.Memory()
	f.size("used_memory", m.Used)
	f.size("used_memory_rss", m.Resident)
	f.size("used_memory_peak", m.Peak)
	f.text("used_memory_peak_perc", fmt.Sprintf("%.2f%%", 100*ratio(m.Used, m.Peak)))
	f.number("used_memory_overhead", max(m.Used-a.cluster.DataBytes(), 0))
	f.number("used_memory_dataset", a.cluster.DataBytes())
	f.number("used_memory_staged", a.cluster.StagedBytes())
	scripts := a.cluster.Catalog().Stats()
	f.number("used_memory_scripts_eval", int64(scripts.ScriptBytes))
	f.number("number_of_cached_scripts", int64(scripts.Scripts))
	f.number("number_of_functions", int64(scripts.Functions))
	f.number("number_of_libraries", int64(scripts.Libraries))
	f.number("used_memory_functions", int64(scripts.LibraryBytes))
	f.size("maxmemory", a.cluster.Settings().MaxMemory)
	f.text("maxmemory_policy", settings.Find("maxmemory-policy").Get(a.cluster.Settings()))
	f.number("maxmemory_dataset", a.cluster.DataBudget())
	f.decimal("mem_fragmentation_ratio", ratio(m.Resident, m.Used))
	f.number("mem_fragmentation_bytes", m.Resident-m.Used)
	f.number("mem_clients_normal", a.clients().OutputBytes)
}

func (a *Admin) statsInfo(f *fields) {
	stats := a.clients()
	total := a.dataStats()
	a.trafficInfo(f)
	f.number("expired_keys", total.Expired)
	f.number("evicted_keys", total.Evicted)
	f.number("pubsub_channels", int64(stats.Channels))
	f.number("pubsub_patterns", int64(stats.Patterns))
	f.number("pubsubshard_channels", int64(stats.ShardedChannels))
	a.denials.info(f)
	f.number("tracking_total_keys", int64(stats.Tracking.Keys))
	f.number("tracking_total_items", int64(stats.Tracking.Items))
	f.number("tracking_total_prefixes", int64(stats.Tracking.Prefixes))
}

func (a *Admin) replicationInfo(f *fields) {
	f.text("role", "master")
	f.number("connected_slaves", 0)
	f.number("master_repl_offset", a.offset())
}

func (a *Admin) cpuInfo(f *fields) {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil {
		f.text("used_cpu_sys", fmt.Sprintf("%.6f", time.Duration(usage.Stime.Nano()).Seconds()))
		f.text("used_cpu_user", fmt.Sprintf("%.6f", time.Duration(usage.Utime.Nano()).Seconds()))
	}
}

func (a *Admin) clusterModeInfo(f *fields) {
	if a.mode == ClusterMode {
		f.number("cluster_enabled", 1)
	} else {
		f.number("cluster_enabled", 0)
	}
}

func (a *Admin) keyspaceInfo(f *fields) {
	databases := a.dataStats().Databases
	for db, stats := range databases {
		if stats.Keys > 0 {
			f.text(fmt.Sprint("db", db), fmt.Sprintf("keys=%d,expires=%d,avg_ttl=0", stats.Keys, stats.Volatile))
		}
	}
}

// shardStats returns the figures of the shards that this node leads, so that a sum over nodes
// counts each once. On the standalone port it returns those of all.
func (a *Admin) shardStats() []shard.Stats {
	routes := a.cluster.Covered(a.mode == StandaloneMode)
	all := make([]shard.Stats, len(routes))
	var calls sync.WaitGroup
	for i, route := range routes {
		calls.Go(func() {
			if facts, err := a.cluster.Facts(route, 0); err == nil {
				all[i] = facts.Stats
			} else if route.Local != nil { // INFO must answer during an outage too.
				all[i] = route.Local.Stats()
			}
		})
	}
	calls.Wait()
	return all
}

func (a *Admin) dataStats() (total shard.Stats) {
	for _, stats := range a.shardStats() {
		total.Expired += stats.Expired
		total.Evicted += stats.Evicted
		for db, s := range stats.Databases {
			total.Databases[db].Keys += s.Keys
			total.Databases[db].Volatile += s.Volatile
		}
	}
	return total
}
