// Package client is Flotilla's Go library. Data commands need only go-redis; this adds the
// calls that Redis does not have.
package client

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-kv/flotilla/client/api"
)

const callTimeout = 10 * time.Second

// An Admin makes admin calls to a cluster, through any one of its nodes.
type Admin struct{ node *redis.Client }

// NewAdmin returns an Admin that calls the node with the client address addr.
func NewAdmin(addr string) *Admin {
	return &Admin{node: redis.NewClient(&redis.Options{
		Addr: addr, Protocol: 2, ReadTimeout: callTimeout, ContextTimeoutEnabled: true,
		MaxRetries: -1, DialerRetries: 1, DisableIdentity: true,
	})}
}

// Close closes the connections.
func (a *Admin) Close() error { return a.node.Close() }

// Status returns the state of every node and shard.
func (a *Admin) Status(ctx context.Context) (api.Status, error) {
	var status api.Status
	reply, err := a.node.Do(ctx, "flotilla", "status").Text()
	if err != nil {
		return status, fmt.Errorf("asking %s: %w", a.node.Options().Addr, err)
	}
	return status, json.Unmarshal([]byte(reply), &status)
}
