package commands

import "github.com/flotilla-kv/flotilla/fsm/resp"

// Each request has a budget of steps, so that no short request can hold a shard for long or
// fill its memory. A step is about a nanosecond or a byte. Work is paid for in one of three ways:
//
//   - Work in proportion to the arguments is free, as a request's size is limited.
//   - Work that can be far larger than both the arguments and the keys is paid for beforehand,
//     with Charge, and refused if it does not fit.
//   - Work in proportion to the keys is paid for with spend, which never refuses, so that one
//     command can go through a key of any size. The handler is metered, so that a transaction
//     cannot do so over and over.
//
// The price must be the same on every replica. It cannot depend on c.Out, or on a value's layout.

// MaxSteps is the budget of one request: a second or two, or a gigabyte.
const MaxSteps = 1 << 30

// ErrBudget refuses a command that would take its request past MaxSteps.
const ErrBudget resp.Error = "ERR the request would take more work or memory than the limit allows"

// The prices that several families share, each for one element.
const (
	elementSteps = 16  // Passing over it.
	printSteps   = 64  // Decoding it and printing its numbers.
	probeSteps   = 256 // Finding, adding or measuring it.
	orderSteps   = 512 // Sorting it, or adding it to a tree.
)

// Charge takes count times each steps from the request's budget, or returns ErrBudget.
func (c *Ctx) Charge(count, each int) error {
	if each > 0 && count > c.Budget/each {
		return ErrBudget
	}
	c.Budget -= count * each
	return nil
}

// spend takes count times each steps from the request's budget, or all that is left.
func (c *Ctx) spend(count, each int) {
	if c.Charge(count, each) != nil {
		c.Budget = 0
	}
}

// metered makes a handler refuse to start once the budget is used up.
func metered(handler Handler) Handler {
	return func(c *Ctx, args [][]byte) error {
		if c.Budget == 0 {
			return ErrBudget
		}
		return handler(c, args)
	}
}
