package value

import (
	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/table"
)

// A compact collection is searched from its start, and copied and encoded whole. So it stays
// within these bounds, however high its thresholds are set.
const (
	maxCompactEntries = 16 << 10
	maxCompactBytes   = 1 << 20
)

// Config is what a shard's values have in common. It is part of the replicated state.
type Config struct {
	Seed table.Seed

	// The sizes up to which collections are compact, named as in redis.conf.
	HashMaxListpackEntries int
	HashMaxListpackValue   int
	ListMaxListpackBytes   int
	ListMaxListpackEntries int // Zero for any number.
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

// WithListSize returns c with the limits that a list-max-listpack-size stands for.
func (c Config) WithListSize(size int) Config {
	const countedBytes, smallestBytes, sizes = 8 << 10, 4 << 10, 5
	if size >= 0 {
		c.ListMaxListpackBytes, c.ListMaxListpackEntries = countedBytes, max(size, 1)
	} else {
		c.ListMaxListpackBytes, c.ListMaxListpackEntries = smallestBytes<<(min(-size, sizes)-1), 0
	}
	return c
}

// Bounded returns c with no number of entries that is too high to work with.
func (c Config) Bounded() Config {
	for _, n := range []*int{&c.HashMaxListpackEntries, &c.SetMaxListpackEntries, &c.ZSetMaxListpackEntries} {
		*n = min(*n, maxCompactEntries)
	}
	c.SetMaxIntsetEntries = min(c.SetMaxIntsetEntries, maxCompactBytes/8)
	return c
}

// listFits reports whether a chunk of a list may have so many elements and bytes.
func (c *Config) listFits(count, bytes int) bool {
	return bytes <= c.ListMaxListpackBytes && (c.ListMaxListpackEntries == 0 || count <= c.ListMaxListpackEntries)
}

// overfills reports whether more bytes would make a compact collection too large.
func overfills(pack Pack, more int) bool { return len(pack)+more > maxCompactBytes }

// thresholds lists all the fields but the seed, in the order that they are stored.
func (c *Config) thresholds() []*int {
	return []*int{
		&c.HashMaxListpackEntries, &c.HashMaxListpackValue, &c.ListMaxListpackBytes, &c.ListMaxListpackEntries,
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
