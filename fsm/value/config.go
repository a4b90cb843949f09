package value

import (
	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/table"
)

// Config is what a shard's values have in common. It is part of the replicated state.
type Config struct {
	Seed table.Seed

	// The sizes up to which collections are compact, named as in redis.conf.
	HashMaxListpackEntries int
	HashMaxListpackValue   int
	ListMaxListpackBytes   int
	SetMaxIntsetEntries    int
	SetMaxListpackEntries  int
	SetMaxListpackValue    int
	ZSetMaxListpackEntries int
	ZSetMaxListpackValue   int
	StreamNodeMaxEntries   int
	StreamNodeMaxBytes     int
	HLLSparseMaxBytes      int
}

// DefaultConfig returns Redis's default thresholds.
func DefaultConfig(seed table.Seed) Config {
	return Config{
		Seed:                   seed,
		HashMaxListpackEntries: 512,
		HashMaxListpackValue:   64,
		ListMaxListpackBytes:   8192,
		SetMaxIntsetEntries:    512,
		SetMaxListpackEntries:  128,
		SetMaxListpackValue:    64,
		ZSetMaxListpackEntries: 128,
		ZSetMaxListpackValue:   64,
		StreamNodeMaxEntries:   100,
		StreamNodeMaxBytes:     4096,
		HLLSparseMaxBytes:      3000,
	}
}

// thresholds lists all the fields but the seed, in the order that they are stored.
func (c *Config) thresholds() []*int {
	return []*int{
		&c.HashMaxListpackEntries, &c.HashMaxListpackValue, &c.ListMaxListpackBytes,
		&c.SetMaxIntsetEntries, &c.SetMaxListpackEntries, &c.SetMaxListpackValue,
		&c.ZSetMaxListpackEntries, &c.ZSetMaxListpackValue,
		&c.StreamNodeMaxEntries, &c.StreamNodeMaxBytes, &c.HLLSparseMaxBytes,
	}
}

// EncodeThresholds writes all but the seed, which never changes.
func (c *Config) EncodeThresholds(w *codec.Writer) {
	for _, n := range c.thresholds() {
		w.Int(int64(*n))
	}
}

// DecodeThresholds reads what EncodeThresholds wrote.
func (c *Config) DecodeThresholds(r *codec.Reader) {
	for _, n := range c.thresholds() {
		*n = int(r.Int())
	}
}
