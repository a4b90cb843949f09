package settings

import (
	"crypto/tls"
	"log/slog"
	"math"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

// The bounds of a cluster's shape.
const (
	MaxShards = 1024
	MaxCopies = 9
)

// Values has a field for each setting. Values that have been shared never change.
type Values struct {
	Port             int
	StandalonePort   int
	SentinelPort     int
	SentinelName     string
	HTTPPort         int
	Bind, Dir        string
	Announce, Zone   string
	Join             []string
	Shards, Replicas int
	LogFile, PIDFile string
	Databases        int
	ClusterSecret    string
	TLS              TLS

	LogLevel    slog.Level
	MaxClients  int
	MaxMemory   int64
	ReshardRate int64

	// RequirePass and Users are only what was last set so. The cluster's users say who gets in.
	RequirePass  string
	Users        []string
	AuthTimeout  time.Duration
	ACLLogMaxLen int

	SlowMicros, SpikeMillis int64
	SlowLogMaxLen           int

	SnapshotBytes   int64
	SnapshotPercent int
	SavePoints      []SavePoint
	Fsync           Fsync
	UnsafeFsync     bool

	ReplaceAfter       time.Duration
	Timeout, KeepAlive time.Duration
	Events             keyspace.Classes
	TrackedKeys        int
	Eviction           keyspace.Eviction
	thresholds         value.Config
	listSize           int
}

// Thresholds returns the limits of the compact encodings. They reach a shard through its log.
func (v *Values) Thresholds() value.Config { return v.thresholds.WithListSize(v.listSize).Bounded() }

// table lists the settings, in the order of the manual. After a change, write that again:
//
//	go test ./node/settings -rewrite
var table = []*Setting{
	{Name: "port", Scope: Node, Default: "7001", Help: "Port for clients. Peers use it plus 10000. It is 0 or left out with tls-port",
		kind: integer(func(v *Values) *int { return &v.Port }, 0, math.MaxUint16)},
	{Name: "standalone-port", Scope: Node, Default: "0", Help: "Port that looks like a standalone Redis, and serves every key. 0 is none",
		kind: integer(func(v *Values) *int { return &v.StandalonePort }, 0, math.MaxUint16)},
	{Name: "sentinel-port", Scope: Node, Default: "0", Help: "Port that speaks Sentinel's protocol, and needs standalone-port. 0 is none",
		kind: integer(func(v *Values) *int { return &v.SentinelPort }, 0, math.MaxUint16)},
	{Name: "sentinel-name", Scope: Node, Default: "mymaster", Help: "Name of the master on the Sentinel port",
		kind: text(func(v *Values) *string { return &v.SentinelName })},
	{Name: "http-port", Scope: Node, Default: "0", Help: "Port for the live page, metrics and probes. 0 is none",
		kind: integer(func(v *Values) *int { return &v.HTTPPort }, 0, math.MaxUint16)},
	{Name: "bind", Scope: Node, Default: "127.0.0.1", Help: "Address to listen on",
		kind: text(func(v *Values) *string { return &v.Bind })},
	{Name: "dir", Scope: Node, Help: "Data folder. It must be given",
		kind: text(func(v *Values) *string { return &v.Dir })},
	{Name: "join", Scope: Node, Help: "Client addresses or host names of the founders, or of any running members",
		kind: list(func(v *Values) *[]string { return &v.Join })},
	{Name: "announce", Scope: Node, Help: "HOST:PORT that clients and peers are given, if not the bound address",
		kind: text(func(v *Values) *string { return &v.Announce })},
	{Name: "zone", Scope: Node, Help: "Failure domain, such as a rack. A shard's copies go to different ones",
		kind: text(func(v *Values) *string { return &v.Zone })},
	{Name: "logfile", Scope: Node, Help: "File that the log is added to, in place of standard error",
		kind: text(func(v *Values) *string { return &v.LogFile })},
	{Name: "pidfile", Scope: Node, Help: "File that holds the process's id while it runs",
		kind: text(func(v *Values) *string { return &v.PIDFile })},
	{Name: "databases", Scope: Node, Default: "16", Help: "Number of databases",
		kind: integer(func(v *Values) *int { return &v.Databases }, 16, 16)},

	{Name: "cluster-secret", Scope: Node, Secret: true, Help: "What nodes know each other by, and encrypt their traffic with. At least 16 characters",
		kind: text(func(v *Values) *string { return &v.ClusterSecret })},
	{Name: "tls-port", Scope: Node, Default: "0", Help: "Takes the place of port, and makes every port for clients speak only TLS. 0 is none",
		kind: integer(func(v *Values) *int { return &v.TLS.Port }, 0, math.MaxUint16)},
	{Name: "tls-cert-file", Scope: Node, Help: "PEM file with the node's certificate, and any intermediate ones",
		kind: text(func(v *Values) *string { return &v.TLS.CertFile })},
	{Name: "tls-key-file", Scope: Node, Help: "PEM file with its private key",
		kind: text(func(v *Values) *string { return &v.TLS.KeyFile })},
	{Name: "tls-ca-cert-file", Scope: Node, Help: "PEM file with the authorities that sign clients' certificates",
		kind: text(func(v *Values) *string { return &v.TLS.CAFile })},
	{Name: "tls-ca-cert-dir", Scope: Node, Help: "Folder of such files",
		kind: text(func(v *Values) *string { return &v.TLS.CADir })},
	{Name: "tls-auth-clients", Scope: Node, Default: "yes", Help: "Whether a client must show a certificate",
		kind: choice(func(v *Values) *tls.ClientAuthType { return &v.TLS.AuthClients }, clientAuths...)},
	{Name: "tls-protocols", Scope: Node, Help: "Versions of TLS that clients may use. Empty is both",
		kind: tlsVersions(func(v *Values) *Versions { return &v.TLS.Versions })},
	{Name: "tls-session-caching", Scope: Node, Default: "yes", Help: "Whether a client may resume a TLS session",
		kind: yesNo(func(v *Values) *bool { return &v.TLS.SessionCaching })},
	{Name: "tls-cluster", Scope: Node, Default: "no", Help: "Refuses a start without cluster-secret, which is what encrypts the traffic between nodes",
		kind: yesNo(func(v *Values) *bool { return &v.TLS.Cluster })},
	{Name: "tls-replication", Scope: Node, Default: "no", Help: "The same as tls-cluster",
		kind: yesNo(func(v *Values) *bool { return &v.TLS.Replication })},

	{Name: "shards", Scope: Founding, Default: "1", Help: "Number of shards in a new cluster",
		kind: integer(func(v *Values) *int { return &v.Shards }, 1, MaxShards)},
	{Name: "replicas", Scope: Founding, Default: "3", Help: "Copies of each shard in a new cluster",
		kind: integer(func(v *Values) *int { return &v.Replicas }, 1, MaxCopies)},

	{Name: "maxmemory", Scope: EachNode, Default: "0",
		Help: "Memory for the process, with all its copies. 0 leaves it to the node: its file or flag, or else two thirds of its machine's",
		kind: size(func(v *Values) *int64 { return &v.MaxMemory }, 0, maxSize)},
	{Name: "maxclients", Scope: EachNode, Default: "10000", Help: "Most client connections",
		kind: integer(func(v *Values) *int { return &v.MaxClients }, 1, math.MaxUint32)},
	{Name: "reshard-rate", Scope: EachNode, Default: "64MiB", Help: "Most bytes a second that the node copies in slot moves",
		kind: size(func(v *Values) *int64 { return &v.ReshardRate }, 1<<10, maxSize)},
	{Name: "snapshot-bytes", Aliases: []string{"auto-aof-rewrite-min-size"}, Scope: EachNode, Default: "64MiB",
		Help: "Least growth of the log between snapshots",
		kind: size(func(v *Values) *int64 { return &v.SnapshotBytes }, 64<<10, maxSize)},
	{Name: "auto-aof-rewrite-percentage", Scope: EachNode, Default: "100",
		Help: "Least growth of the log between snapshots, as a share of their size. With 0 its growth calls for none",
		kind: integer(func(v *Values) *int { return &v.SnapshotPercent }, 0, math.MaxInt32)},
	{Name: "save", Scope: EachNode, Help: "Seconds, and changes to keys, after both of which the node takes snapshots",
		kind: savePoints(func(v *Values) *[]SavePoint { return &v.SavePoints })},
	{Name: "loglevel", Aliases: []string{"log-level"}, Scope: EachNode, Default: "notice",
		Help: "How much is logged. The names info, warn and error work too",
		kind: choice(func(v *Values) *slog.Level { return &v.LogLevel }, logLevels...)},

	{Name: RequirePass, Scope: Cluster, Secret: true, Help: "Password of the default user, or sha256: and its hash",
		kind: password(func(v *Values) *string { return &v.RequirePass })},
	{Name: User, Scope: Cluster, Secret: true, Help: "A user's name and rules, as for ACL SETUSER. Repeat it for each user",
		kind: userList(func(v *Values) *[]string { return &v.Users })},
	{Name: "auth-timeout", Scope: Cluster, Default: "30s", Help: "How long a connection may take to log in",
		kind: duration(func(v *Values) *time.Duration { return &v.AuthTimeout }, time.Second)},
	{Name: "acllog-max-len", Scope: Cluster, Default: "128", Help: "Most entries in a node's ACL LOG",
		kind: integer(func(v *Values) *int { return &v.ACLLogMaxLen }, 0, 10_000)},
	{Name: appendFsync, Scope: Cluster, Default: "always", Help: "When writes are synced. Any but always needs allow-unsafe-fsync",
		kind: choice(func(v *Values) *Fsync { return &v.Fsync }, fsyncs...)},
	{Name: allowUnsafeFsync, Scope: Cluster, Default: "no", Help: "Whether appendfsync may let a power cut lose acknowledged writes",
		kind: choice(func(v *Values) *bool { return &v.UnsafeFsync }, option[bool]{name: "yes", value: true}, option[bool]{name: "no"})},
	{Name: "replace-after", Scope: Cluster, Default: "10m", Help: "How long a node may be dead before its copies are rebuilt elsewhere",
		kind: duration(func(v *Values) *time.Duration { return &v.ReplaceAfter }, time.Second)},
	{Name: "timeout", Scope: Cluster, Default: "0", Help: "Idle time after which a client that is not blocked or subscribed is closed. 0 is never",
		kind: seconds(func(v *Values) *time.Duration { return &v.Timeout })},
	{Name: "tcp-keepalive", Scope: Cluster, Default: "300", Help: "Silence after which TCP probes a client that connects from now on. 0 is never",
		kind: seconds(func(v *Values) *time.Duration { return &v.KeepAlive })},
	{Name: "notify-keyspace-events", Scope: Cluster, Help: "Classes of keyspace events that are published, in Redis's letters",
		kind: eventClasses(func(v *Values) *keyspace.Classes { return &v.Events })},
	{Name: "tracking-table-max-keys", Scope: Cluster, Default: "1000000", Help: "Most keys that a node tracks for its clients' caches. 0 is as many as fit",
		kind: integer(func(v *Values) *int { return &v.TrackedKeys }, 0, math.MaxInt)},

	{Name: "slowlog-log-slower-than", Scope: Cluster, Default: "10000", Help: "Microseconds from which a command enters the slow log. -1 is never",
		kind: integer(func(v *Values) *int64 { return &v.SlowMicros }, -1, math.MaxInt64)},
	{Name: "slowlog-max-len", Scope: Cluster, Default: "128", Help: "Most entries in a node's slow log",
		kind: integer(func(v *Values) *int { return &v.SlowLogMaxLen }, 0, math.MaxInt)},
	{Name: "latency-monitor-threshold", Scope: Cluster, Default: "0", Help: "Milliseconds from which LATENCY records an event. 0 is never",
		kind: integer(func(v *Values) *int64 { return &v.SpikeMillis }, 0, math.MaxInt64)},

	{Name: "maxmemory-policy", Scope: Cluster, Default: "noeviction", Help: "Which keys are evicted when a node is full",
		kind: choice(func(v *Values) *keyspace.Policy { return &v.Eviction.Policy }, policies...)},
	{Name: "maxmemory-samples", Scope: Cluster, Default: "5", Help: "Keys that are looked at for each one evicted",
		kind: integer(func(v *Values) *int { return &v.Eviction.Samples }, 1, 64)},
	{Name: "lfu-log-factor", Scope: Cluster, Default: "10", Help: "The higher, the more uses it takes to raise a key's LFU counter",
		kind: integer(func(v *Values) *int { return &v.Eviction.LogFactor }, 0, math.MaxInt32)},
	{Name: "lfu-decay-time", Scope: Cluster, Default: "1", Help: "Idle minutes for which a key's LFU counter loses one. 0 is never",
		kind: integer(func(v *Values) *int { return &v.Eviction.DecayMinutes }, 0, math.MaxInt32)},

	{Name: "hash-max-listpack-entries", Aliases: []string{"hash-max-ziplist-entries"}, Scope: Cluster, Default: "512",
		Help: "Most fields of a compact hash",
		kind: integer(func(v *Values) *int { return &v.thresholds.HashMaxListpackEntries }, 0, math.MaxInt)},
	{Name: "hash-max-listpack-value", Aliases: []string{"hash-max-ziplist-value"}, Scope: Cluster, Default: "64",
		Help: "Longest field or value of a compact hash",
		kind: size(func(v *Values) *int { return &v.thresholds.HashMaxListpackValue }, 0, math.MaxInt)},
	{Name: "list-max-listpack-size", Aliases: []string{"list-max-ziplist-size"}, Scope: Cluster, Default: "-2",
		Help: "Most elements in a chunk of a list, or from -1 to -5 for 4, 8, 16, 32 or 64 KiB",
		kind: integer(func(v *Values) *int { return &v.listSize }, math.MinInt32, math.MaxInt32)},
	{Name: "set-max-intset-entries", Scope: Cluster, Default: "512", Help: "Most members of a compact set of integers",
		kind: integer(func(v *Values) *int { return &v.thresholds.SetMaxIntsetEntries }, 0, math.MaxInt)},
	{Name: "set-max-listpack-entries", Scope: Cluster, Default: "128", Help: "Most members of any other compact set",
		kind: integer(func(v *Values) *int { return &v.thresholds.SetMaxListpackEntries }, 0, math.MaxInt)},
	{Name: "set-max-listpack-value", Scope: Cluster, Default: "64", Help: "Longest member of a compact set",
		kind: integer(func(v *Values) *int { return &v.thresholds.SetMaxListpackValue }, 0, math.MaxInt)},
	{Name: "zset-max-listpack-entries", Aliases: []string{"zset-max-ziplist-entries"}, Scope: Cluster, Default: "128",
		Help: "Most members of a compact sorted set",
		kind: integer(func(v *Values) *int { return &v.thresholds.ZSetMaxListpackEntries }, 0, math.MaxInt)},
	{Name: "zset-max-listpack-value", Aliases: []string{"zset-max-ziplist-value"}, Scope: Cluster, Default: "64",
		Help: "Longest member of a compact sorted set",
		kind: size(func(v *Values) *int { return &v.thresholds.ZSetMaxListpackValue }, 0, math.MaxInt)},
	{Name: "stream-node-max-entries", Scope: Cluster, Default: "100", Help: "Most entries in a node of a stream. 0 is any number",
		kind: integer(func(v *Values) *int { return &v.thresholds.StreamNodeMaxEntries }, 0, math.MaxInt)},
	{Name: "stream-node-max-bytes", Scope: Cluster, Default: "4096", Help: "Largest node of a stream. 0 is any size",
		kind: size(func(v *Values) *int { return &v.thresholds.StreamNodeMaxBytes }, 0, math.MaxInt)},
	{Name: "hll-sparse-max-bytes", Scope: Cluster, Default: "3000", Help: "Largest sparse HyperLogLog",
		kind: size(func(v *Values) *int { return &v.thresholds.HLLSparseMaxBytes }, 0, math.MaxInt)},

	{Name: "protected-mode", Scope: Constant, Default: "yes", Help: "A node without passwords listens only on loopback"},
	{Name: "appendonly", Scope: Constant, Default: "yes", Help: "Every write is logged"},
	{Name: "cluster-enabled", Scope: Constant, Default: "yes", Help: "A node is always part of a cluster"},
	{Name: "cluster-require-full-coverage", Scope: Constant, Default: "no", Help: "A shard serves whether or not the others do"},
	{Name: "proto-max-bulk-len", Scope: Constant, Default: "50331648", Help: "Largest request"},
}

var policies = []option[keyspace.Policy]{
	{name: "volatile-lru", value: keyspace.Policy{Rule: keyspace.LeastRecent, Volatile: true}},
	{name: "volatile-lfu", value: keyspace.Policy{Rule: keyspace.LeastFrequent, Volatile: true}},
	{name: "volatile-random", value: keyspace.Policy{Rule: keyspace.Random, Volatile: true}},
	{name: "volatile-ttl", value: keyspace.Policy{Rule: keyspace.SoonestToExpire, Volatile: true}},
	{name: "allkeys-lru", value: keyspace.Policy{Rule: keyspace.LeastRecent}},
	{name: "allkeys-lfu", value: keyspace.Policy{Rule: keyspace.LeastFrequent}},
	{name: "allkeys-random", value: keyspace.Policy{Rule: keyspace.Random}},
	{name: "noeviction"},
}

var logLevels = []option[slog.Level]{
	{name: "debug", value: slog.LevelDebug},
	{name: "verbose", value: slog.LevelInfo - 1},
	{name: "notice", value: slog.LevelInfo},
	{name: "warning", value: slog.LevelWarn},
	{name: "nothing", value: math.MaxInt},
	{name: "info", value: slog.LevelInfo, unlisted: true},
	{name: "warn", value: slog.LevelWarn, unlisted: true},
	{name: "error", value: slog.LevelError, unlisted: true},
}
