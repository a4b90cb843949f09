package value

// A blob is an element that is too long to pack into a page or a leaf. It never changes, so
// all that refer to it, clones included, share one copy.
type blob struct{ bytes []byte }

func (b *blob) Clone() *blob { return b }

// size estimates the bytes in use. The blob may be nil.
func (b *blob) size() int {
	const overhead = 40
	if b == nil {
		return 0
	}
	return overhead + len(b.bytes)
}
