package value

import (
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

const (
	// MaxBloomCapacity is the most items that a filter can be reserved for.
	MaxBloomCapacity = 1 << 30
	// MaxBloomExpansion is the largest factor by which a filter can grow.
	MaxBloomExpansion = 1 << 15
	// MaxBloomLayers bounds the work for one item, which is looked for in every layer.
	MaxBloomLayers = 1024
	// MaxBloomBytes is the size of all of a filter's layers together.
	MaxBloomBytes = MaxStringBytes

	// loosestBloomErrorRate replaces any higher rate, which would leave too few bits to work with.
	loosestBloomErrorRate = 0.25
)

var (
	// ErrBloomFull means that a filter that may not grow has reached its capacity.
	ErrBloomFull = errors.New("bloom filter is full")
	// ErrBloomTooLarge means that a filter would pass MaxBloomBytes or MaxBloomLayers.
	ErrBloomTooLarge = errors.New("bloom filter is too large")
)

// BloomOptions describe a new filter.
type BloomOptions struct {
	ErrorRate float64 // Above 0 and below 1.
	Capacity  int     // From 1 to MaxBloomCapacity.
	Expansion int     // Up to MaxBloomExpansion. Zero for a filter that never grows.
}

func (o BloomOptions) valid() bool {
	return 0 < o.ErrorRate && o.ErrorRate < 1 && 1 <= o.Capacity && o.Capacity <= MaxBloomCapacity &&
		0 <= o.Expansion && o.Expansion <= MaxBloomExpansion
}

// A Bloom is a Bloom filter that grows, after Almeida and others, "Scalable Bloom Filters".
// When its last layer is full it gains one with Expansion times the capacity and half the error
// rate. The first has half of ErrorRate, so that together they stay below it.
type Bloom struct {
	options BloomOptions
	layers  []bloomLayer // Clones share them, so they are never changed in place.
	bitmap  String       // The layers, end to end.
	items   int
}

// A bloomLayer is one plain Bloom filter.
type bloomLayer struct {
	start, bits int // Its place in the bitmap.
	probes      int // How many bits stand for an item.
	fullAt      int // The capacity of this layer and all before it.
}

// NewBloom returns an empty filter with valid options, or ErrBloomTooLarge.
func NewBloom(options BloomOptions) (*Bloom, error) {
	b := &Bloom{options: options}
	return b, b.Grow()
}

func (b *Bloom) Type() Type       { return TypeBloom }
func (b *Bloom) Encoding() string { return "raw" }
func (b *Bloom) Empty() bool      { return false }
func (b *Bloom) Size() int        { return 48 + 32*len(b.layers) + b.bitmap.Size() }

// Items returns how many items were inserted.
func (b *Bloom) Items() int { return b.items }

// Layers returns how many layers the filter has.
func (b *Bloom) Layers() int { return len(b.layers) }

// Expansion returns the factor by which the filter grows, or zero.
func (b *Bloom) Expansion() int { return b.options.Expansion }

// Capacity returns how many items the filter holds before it has to grow.
func (b *Bloom) Capacity() int { return b.capacityOf(len(b.layers)) }

// capacityOf returns the capacity of the first n layers.
func (b *Bloom) capacityOf(n int) int {
	if n == 0 {
		return 0
	}
	return b.layers[n-1].fullAt
}

// Probes returns about how many bits are looked at for one item.
func (b *Bloom) Probes() int { return 2*len(b.layers) + b.layers[len(b.layers)-1].probes }

func (b *Bloom) Clone() Value {
	return &Bloom{options: b.options, layers: b.layers, bitmap: *b.bitmap.Clone().(*String), items: b.items}
}

// nextLayer works out the layer that Grow would add.
func (b *Bloom) nextLayer() (bloomLayer, error) {
	n, capacity := len(b.layers), b.options.Capacity
	if n > 0 {
		capacity = (b.Capacity() - b.capacityOf(n-1)) * b.options.Expansion
	}
	if capacity == 0 {
		return bloomLayer{}, ErrBloomFull
	}
	// An error rate of 2^-k takes k probes, and k / ln 2 bits for each item.
	k := -portableLog2(min(b.options.ErrorRate, loosestBloomErrorRate))
	if b.options.Expansion > 0 {
		k += float64(n + 1)
	}
	words := math.Ceil(float64(capacity) * k / math.Ln2 / 64)
	if n == MaxBloomLayers || words > float64((MaxBloomBytes-b.bitmap.Len())/8) {
		return bloomLayer{}, ErrBloomTooLarge
	}
	return bloomLayer{
		start: 8 * b.bitmap.Len(), bits: 64 * int(words), probes: int(math.Ceil(k)), fullAt: b.Capacity() + capacity,
	}, nil
}

// portableLog2 returns the binary logarithm of a positive x, rounded down to 32 binary places.
// Unlike math.Log2 it gives the same result on every processor.
func portableLog2(x float64) float64 {
	const places = 32
	fraction, exponent := math.Frexp(x)
	x, log := 2*fraction, int64(exponent-1)
	for range places {
		if x, log = x*x, 2*log; x >= 2 {
			x, log = x/2, log+1
		}
	}
	return math.Ldexp(float64(log), -places)
}

// Growth returns the bytes that Grow would add, or the error that it would return.
func (b *Bloom) Growth() (int, error) {
	layer, err := b.nextLayer()
	return layer.bits / 8, err
}

// Grow adds a layer, or returns ErrBloomFull or ErrBloomTooLarge.
func (b *Bloom) Grow() error {
	layer, err := b.nextLayer()
	if err == nil {
		b.layers = append(slices.Clip(b.layers), layer)
		b.bitmap.Extend((layer.start + layer.bits) / 8)
	}
	return err
}

// A BloomHash stands for an item. It is the same in every cluster, so that filters can move.
type BloomHash xxh3.Uint128

// HashForBloom returns an item's hash.
func HashForBloom(item []byte) BloomHash { return BloomHash(xxh3.Hash128(item)) }

// offset returns the bit of an item's probe. Plain double hashing would give whole patterns in
// common to too many items of a small layer, so each step is mixed as in SplitMix64.
func (l *bloomLayer) offset(h BloomHash, probe int) int {
	x := h.Lo + uint64(l.start+probe)*(h.Hi|1)
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	bit, _ := bits.Mul64(x, uint64(l.bits))
	return l.start + int(bit)
}

// Has reports whether the item may have been inserted.
func (b *Bloom) Has(h BloomHash) bool {
	for _, layer := range slices.Backward(b.layers) {
		probe := 0
		for probe < layer.probes && b.bitmap.Bit(layer.offset(h, probe)) {
			probe++
		}
		if probe == layer.probes {
			return true
		}
	}
	return false
}

// Insert adds an item to a filter that is below its capacity.
func (b *Bloom) Insert(h BloomHash) {
	layer := &b.layers[len(b.layers)-1]
	for probe := range layer.probes {
		if offset := layer.offset(h, probe); !b.bitmap.Bit(offset) {
			b.bitmap.FlipBit(offset)
		}
	}
	b.items++
}

// Encode writes the options, the numbers of layers and items, and the bitmap.
func (b *Bloom) Encode(e *Encoder) {
	e.Float(b.options.ErrorRate)
	e.Len(b.options.Capacity)
	e.Len(b.options.Expansion)
	e.Len(len(b.layers))
	e.Len(b.items)
	b.bitmap.Encode(e)
}

func (b *Bloom) Decode(r *codec.Reader, first bool, cfg *Config) {
	if first && !b.decodeShape(r) {
		r.Fail()
		return
	}
	length := b.bitmap.Len()
	if b.bitmap.Decode(r, first, cfg); b.bitmap.Len() != length {
		r.Fail()
	}
}

// decodeShape reads all but the bitmap, and reports whether it describes a possible filter.
func (b *Bloom) decodeShape(r *codec.Reader) bool {
	b.options = BloomOptions{ErrorRate: r.Float(), Capacity: r.Below(math.MaxInt), Expansion: r.Below(math.MaxInt)}
	layers := r.Below(MaxBloomLayers + 1)
	if layers == 0 || !b.options.valid() {
		return false
	}
	for range layers {
		if b.Grow() != nil {
			return false
		}
	}
	b.items = r.Below(b.Capacity() + 1)
	return true
}
