package control_test

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/node/settings"
)

// A ledger follows the settings of a cluster of the nodes a and b.
type ledger struct {
	t     *testing.T
	state *control.State
}

func newLedger(t *testing.T, a, b settings.Texts) *ledger {
	return &ledger{t, control.Found("cluster", 1, []control.Node{{ID: "a", Given: a}, {ID: "b", Given: b}}, 1, 3)}
}

func (l *ledger) amend(reports map[peer.NodeID]control.Report, texts settings.Texts) (changed bool) {
	before := l.state.Encode()
	next, err := control.Amend(l.state, &control.Observed{Reports: reports}, control.Amendment{Settings: texts})
	require.NoError(l.t, err)
	require.Equal(l.t, before, l.state.Encode(), "a shared state was edited")
	if next != nil {
		l.state, err = control.Decode(next.Encode())
		require.NoError(l.t, err)
	}
	return next != nil
}

func (l *ledger) set(name, text string) bool { return l.amend(nil, settings.Texts{name: text}) }

func (l *ledger) restart(id peer.NodeID, given settings.Texts) bool {
	foreseen, _ := l.state.SettingsFor(id, given)
	changed := l.amend(map[peer.NodeID]control.Report{id: {Given: given}}, nil)
	stored, _ := l.state.SettingsFor(id, given)
	assert.Equal(l.t, foreseen, stored)
	return changed
}

// values returns what each node has in force.
func (l *ledger) values(name string) (texts []string) {
	for _, node := range l.state.Nodes {
		changed, _ := l.state.SettingsFor(node.ID, node.Given)
		values := settings.Defaults().With(node.Given).With(changed)
		texts = append(texts, settings.Find(name).Get(values))
	}
	return texts
}

func TestTheLastChangeOfAClustersSettingWins(t *testing.T) {
	l := newLedger(t, settings.Texts{"timeout": "1"}, settings.Texts{"timeout": "2", "tcp-keepalive": "9"})
	assert.Equal(t, []string{"1", "1"}, l.values("timeout"))
	assert.Equal(t, []string{"9", "9"}, l.values("tcp-keepalive"))

	assert.True(t, l.set("timeout", "3"))
	assert.False(t, l.set("timeout", "3"))
	assert.False(t, l.restart("a", settings.Texts{"timeout": "1"}))
	assert.Equal(t, []string{"3", "3"}, l.values("timeout"))

	l.restart("a", settings.Texts{"timeout": "4"})
	assert.Equal(t, []string{"4", "4"}, l.values("timeout"))

	l.restart("b", nil)
	assert.Equal(t, []string{"4", "4"}, l.values("timeout"), "the removed line had been overridden")
	assert.Equal(t, []string{"300", "300"}, l.values("tcp-keepalive"))

	l.state = l.state.Next()
	l.state.Admit(control.Node{ID: "c", Addr: "c", Given: settings.Texts{"timeout": "1", "tcp-keepalive": "9"}})
	assert.Equal(t, []string{"4", "4", "4"}, l.values("timeout"))
	assert.Equal(t, []string{"300", "300", "300"}, l.values("tcp-keepalive"))
}

func TestANodesOwnSettingLastsUntilItIsSetForAll(t *testing.T) {
	l := newLedger(t, settings.Texts{"maxclients": "1"}, nil)
	assert.Equal(t, []string{"1", "10000"}, l.values("maxclients"))
	l.set("maxclients", "2")
	assert.Equal(t, []string{"2", "2"}, l.values("maxclients"))
	l.restart("a", settings.Texts{"maxclients": "3"})
	assert.Equal(t, []string{"3", "2"}, l.values("maxclients"))
	assert.True(t, l.set("maxclients", "2"))
	assert.Equal(t, []string{"2", "2"}, l.values("maxclients"))
	l.restart("a", settings.Texts{"maxclients": "4"})
	l.restart("a", nil)
	assert.Equal(t, []string{"2", "2"}, l.values("maxclients"))
}

func TestAnEditThatWasWaitingDoesNotUndoALaterAmendment(t *testing.T) {
	l, edited := newLedger(t, nil, nil), settings.Texts{"timeout": "1"}
	l.amend(map[peer.NodeID]control.Report{"a": {Given: edited}}, settings.Texts{"timeout": "2"})
	assert.False(t, l.restart("a", edited))
	assert.Equal(t, []string{"2", "2"}, l.values("timeout"))
}

func TestTheLastPasswordStaysWhileANodeIsOpenToTheNetwork(t *testing.T) {
	exposed := control.Node{ID: "a", Addr: "a:1", Ports: control.Ports{Exposed: true}}
	state := control.Found("c", 1, []control.Node{exposed}, 1, 1)
	amend := func(a control.Amendment) error {
		next, err := control.Amend(state, &control.Observed{}, a)
		state = cmp.Or(next, state)
		return err
	}
	edit := func(name string, rules ...string) error {
		return amend(control.Amendment{Users: []acl.Edit{acl.NewEdit(name, rules...)}})
	}
	require.NoError(t, edit("default", ">secret"))
	assert.ErrorContains(t, amend(control.Amendment{Settings: settings.Texts{settings.RequirePass: ""}}), "must have a password")
	assert.ErrorContains(t, edit("default", "nopass"), "must have a password")
	require.NoError(t, edit("app", "on", ">secret"))
	require.NoError(t, edit("default", "off", "nopass"))
	assert.ErrorContains(t, edit("app", "nopass"), "must have a password")
}

func TestAStartWithoutThePasswordDoesNotRemoveIt(t *testing.T) {
	given := settings.Texts{settings.RequirePass: settings.HashPrefix + acl.Hash("secret")}
	l := newLedger(t, given, given)
	isOpen := func() bool {
		users, err := l.state.Users.Load()
		require.NoError(t, err)
		_, open := users.Open()
		return open
	}
	l.restart("a", settings.Texts{})
	assert.False(t, isOpen())
	l.restart("a", settings.Texts{settings.RequirePass: ""})
	assert.True(t, isOpen())
}
