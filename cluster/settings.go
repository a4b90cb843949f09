package cluster

import (
	"reflect"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/node/settings"
)

// Settings returns the values that are in force, at the cost of one atomic load. Changed tells
// when to look again, and the pointer is another only if a value is.
func (c *Cluster) Settings() *settings.Values { return c.cfg.Settings.Load() }

// setState makes a state the node's own, and puts its settings and users in force.
func (c *Cluster) setState(state *control.State) error {
	texts, users := state.SettingsFor(c.self, c.cfg.Given)
	if err := c.setUsers(users); err != nil {
		return err
	}
	if values := c.started.With(texts); !reflect.DeepEqual(values, c.Settings()) {
		c.cfg.Settings.Store(values)
		setPace(c.pace, values.ReshardRate)
		c.network.Changed.Raise()
	}
	c.state.Store(state)
	return nil
}

// logOverridden tells the operator which of the node's own values a later change has replaced.
func (c *Cluster) logOverridden() {
	var names []string
	for _, s := range settings.All() {
		if _, given := c.cfg.Given[s.Name]; given && s.Get(c.started) != s.Get(c.Settings()) {
			names = append(names, s.Name)
		}
	}
	if names != nil {
		c.log.Warn("the cluster has other values than this node's file or flags, and they count; see CONFIG GET", "settings", names)
	}
}
