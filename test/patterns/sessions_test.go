package patterns

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
)

func TestSessionKeepsItsFieldsUntilItIsDestroyed(t *testing.T) {
	onBothPorts(t, func(s *site) {
		c, proxy := s.proxied()
		proxy.dropEveryOther()
		sessions := client.NewSessions(c, s.name, client.SessionOptions{})
		id := must(sessions.Create(s.ctx, map[string]string{"user": "7", "cart": "tea"}))(s)
		require.NoError(s, sessions.Set(s.ctx, id, map[string]string{"user": "8", "theme": ""}))
		require.NoError(s, sessions.Unset(s.ctx, id, "cart"))
		assert.Equal(s, map[string]string{"user": "8", "theme": ""}, must(sessions.Get(s.ctx, id))(s))

		require.NoError(s, sessions.Unset(s.ctx, id, "user", "theme"))
		assert.ErrorIs(s, sessions.Unset(s.ctx, id, ""), client.ErrNotApplied)
		assert.Empty(s, must(sessions.Get(s.ctx, id))(s))

		require.NoError(s, sessions.Destroy(s.ctx, id))
		assert.ErrorIs(s, sessions.Set(s.ctx, id, map[string]string{"user": "9"}), client.ErrNoSession)
		for _, gone := range []string{id, "", "{}"} {
			_, err := sessions.Get(s.ctx, gone)
			assert.ErrorIs(s, err, client.ErrNoSession)
		}
	})
}

func TestSessionExpiresUnlessItIsUsedAndHidesItsID(t *testing.T) {
	s := newSite(t, shared, true)
	sessions := client.NewSessions(s.client, s.name, client.SessionOptions{TTL: never})
	id := must(sessions.Create(s.ctx, nil))(s)
	assert.GreaterOrEqual(t, len(id), 26)
	keys := must(s.rdb.Keys(s.ctx, s.key("session", "*")).Result())(s)
	require.Len(t, keys, 1)
	assert.NotContains(t, keys[0], id)
	assert.InEpsilon(t, never, s.rdb.PTTL(s.ctx, keys[0]).Val(), 0.1)

	require.NoError(t, s.rdb.Expire(s.ctx, keys[0], never/10).Err())
	must(sessions.Get(s.ctx, id))(s)
	assert.InEpsilon(t, never, s.rdb.PTTL(s.ctx, keys[0]).Val(), 0.1)

	must(client.NewSessions(s.client, s.name, client.SessionOptions{TTL: time.Millisecond}).Get(s.ctx, id))(s)
	s.await("it has expired", func() bool { return s.rdb.Exists(s.ctx, keys[0]).Val() == 0 })
	_, err := sessions.Get(s.ctx, id)
	assert.ErrorIs(t, err, client.ErrNoSession)
}
