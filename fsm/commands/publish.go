package commands

func init() {
	register(map[string]Handler{"publish": publish(false), "spublish": publish(true)})
}

// publish serves PUBLISH inside a transaction, so that messages leave in the log's order.
// It answers 0, as the number of subscribers differs from node to node.
func publish(sharded bool) Handler {
	return func(c *Ctx, args [][]byte) error {
		c.Messages = append(c.Messages, Message{Channel: args[1], Payload: args[2], Sharded: sharded, Place: c.Keys.Events()})
		c.Out.Int(0)
		return nil
	}
}
