package fsm

// A Phase is how far a shard has come in a slot move. The numbers are stored.
type Phase uint8

// The phases of the source, then those of the target, then the one that they share.
const (
	Exporting Phase = iota + 1 // It serves the slots, and its leader copies them.
	Freezing                   // It holds writes to the slots.
	Released                   // It has given the slots up. There is no way back.
	Staging                    // It gathers the slots' data, which nothing else touches.
	Accepted                   // It owns the slots.
	Aborted                    // The source keeps the slots.
)
