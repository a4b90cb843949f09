package rdb

// A Form is a type of value, with what matters of its encoding. The numbers are sent to servers.
type Form uint8

// The forms, and the kinds of parts that each comes in.
const (
	String    Form = iota + 1 // Segment...
	List                      // Element...
	Set                       // Element...
	PackedSet                 // A Set that was a listpack.
	SortedSet                 // Scored...
	Hash                      // Field...
	TimedHash                 // A Hash whose fields may have deadlines.
	Stream                    // Entry...  Counters  (Group  Pending...  (Consumer  Owned...)...  Released...)...
	Bloom                     // Chunk...
)

// mayBeEmpty reports whether a value of the form can exist without any part.
func (f Form) mayBeEmpty() bool { return f == String }

// A Kind says what a Part is. The numbers are sent to servers.
type Kind uint8

// The kinds, and the fields that each sets.
const (
	Segment  Kind = iota + 1 // Value: the next bytes of a string.
	Element                  // Value.
	Scored                   // Value and Score.
	Field                    // Name, Value, and Time: its deadline, or zero.
	Entry                    // ID and Pairs.
	Counters                 // ID: the last one. MaxDeleted. Count: the entries ever added.
	Group                    // Name. ID: the last one delivered. Count: the entries read.
	Pending                  // Name: the group's. ID. Time and Count: of its deliveries.
	Consumer                 // Name: the group's. Value: its own. Time: last seen. ActiveAt.
	Owned                    // Name: the group's. Value: a consumer's. ID: of a Pending part.
	Released                 // Name: the group's. ID: of a Pending part that no consumer owns.
	Chunk                    // Value: the next of the chunks that Writer.Bloom was given.
)

// UnrecordedCount is the Count of a Group that was saved before Redis kept one.
const UnrecordedCount = -2

// MaxEntryStrings is the most fields and values that a stream's entry may have together.
const MaxEntryStrings = 1 << 21

// A StreamID names an entry of a stream.
type StreamID struct{ Ms, Seq uint64 }

// A Part is an element of a value, or another small share of it. It and its slices are valid
// only during the call that it is passed to. Times are in Unix milliseconds.
//
// Parts are as they were saved. Whether they agree with each other, as by having no member
// twice, shows only to whoever builds the value.
type Part struct {
	Kind           Kind
	Name, Value    []byte
	Pairs          [][]byte // Fields and values in turn.
	Score          float64
	ID, MaxDeleted StreamID
	Time, ActiveAt int64
	Count          int64
}

// Bytes returns the length of all the part's strings.
func (p *Part) Bytes() int {
	n := len(p.Name) + len(p.Value)
	for _, text := range p.Pairs {
		n += len(text)
	}
	return n
}
