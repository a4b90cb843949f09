package traffic

import "github.com/flotilla-kv/flotilla/test/linear"

// registers is the workload of strings: plain commands, compare-and-set, and counters.
type registers struct{ *linear.Recorder }

func (w registers) join(c *client) func(tag string) {
	ops := w.Client(c.Client)
	return func(tag string) {
		switch choice := c.random.IntN(4); {
		case c.readOnly:
			ops.Read(tag, c.random)
		case choice == 0:
			ops.Swap(tag, c.random, c.coin())
		case choice == 1:
			ops.Count(tag, c.coin())
		default:
			ops.Any(tag, c.random)
		}
	}
}

func (w registers) audit(c *client) error { return w.ReadAll(c.Client) }
