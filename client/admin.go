package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-kv/flotilla/client/api"
)

// How long one node may take to answer. A context can only shorten these.
const (
	statusTimeout = 10 * time.Second
	changeTimeout = time.Minute
	checkTimeout  = time.Hour // A check reads all the data of every replica.
)

// ErrClosed is the error of calls to an Admin that has been closed.
var ErrClosed = errors.New("the admin client is closed")

// An Admin makes admin calls to a cluster. It starts with one node, learns of the others from
// each status, and turns to them when that node does not answer. It is safe for concurrent use.
type Admin struct {
	access   Endpoint
	nodes    roster
	lifetime context.Context
	end      context.CancelFunc
	patience time.Duration // WaitPatience, but for tests.
}

// NewAdmin returns an Admin that calls the node with the client address addr.
func NewAdmin(addr string, options ...Option) *Admin {
	a := &Admin{nodes: roster{addrs: []string{addr}}, patience: WaitPatience}
	for _, option := range options {
		option(&a.access)
	}
	a.lifetime, a.end = context.WithCancel(context.Background())
	return a
}

// Close ends the calls in progress, and makes later ones fail. Jobs go on.
func (a *Admin) Close() error {
	a.end()
	return nil
}

// Status returns the state of every node and shard, as the first node that answers sees it.
func (a *Admin) Status(ctx context.Context) (api.Status, error) {
	status, _, err := a.reach(ctx)
	return status, err
}

// Jobs returns the jobs that are running and the latest that have ended, oldest first.
func (a *Admin) Jobs(ctx context.Context) ([]api.Job, error) {
	status, err := a.Status(ctx)
	return status.Jobs, err
}

// Check verifies that every slot has one owner, and that the replicas of each shard hold the
// same state. It can take minutes, and is given up after an hour. What it finds wrong is in the
// result; an error means that there was no check.
func (a *Admin) Check(ctx context.Context) (api.Check, error) {
	_, addr, err := a.reach(ctx)
	if err != nil {
		return api.Check{}, err
	}
	return call[api.Check](ctx, a, addr, checkTimeout, "flotilla", "check")
}

// reach asks the known nodes in turn, and returns the first status and who gave it.
func (a *Admin) reach(ctx context.Context) (status api.Status, addr string, err error) {
	for _, addr := range a.nodes.list() {
		if status, err = call[api.Status](ctx, a, addr, statusTimeout, "flotilla", "status"); err == nil {
			err = a.nodes.learn(addr, &status)
		}
		if err == nil {
			return status, addr, nil
		}
		if a.interruption(ctx) != nil || errors.Is(err, ErrDenied) {
			break
		}
		a.nodes.demote(addr)
	}
	if errors.Is(err, io.EOF) && a.access.TLS == nil {
		err = fmt.Errorf("%w: it has stopped, or takes only TLS (rediss://)", err) // go-redis hides the node's own words.
	}
	return api.Status{}, "", err
}

// interruption returns why a call must end now, or nil.
func (a *Admin) interruption(ctx context.Context) error {
	if a.lifetime.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}

// A callError is a call to one node that gave no result.
type callError struct {
	addr string
	sent bool // The command may have reached the node.
	err  error
}

func (e *callError) Error() string { return fmt.Sprintf("asking %s: %v", e.addr, e.err) }
func (e *callError) Unwrap() error { return e.err }

// call sends a command once, and decodes the JSON of its reply. Each call has a connection of
// its own, because closing that is the only way to make go-redis stop waiting.
func call[Reply any](ctx context.Context, a *Admin, addr string, timeout time.Duration, args ...any) (reply Reply, err error) {
	if err := a.interruption(ctx); err != nil {
		return reply, err
	}
	var connected atomic.Bool
	node := redis.NewClient(&redis.Options{
		Addr: addr, Protocol: 2, ReadTimeout: timeout, PoolSize: 1,
		MaxRetries: -1, DialerRetries: 1, DisableIdentity: true,
		Username: a.access.User, Password: a.access.Password,
		Dialer: func(ctx context.Context, _, addr string) (net.Conn, error) { return a.access.Dial(ctx, addr) },
		OnConnect: func(context.Context, *redis.Conn) error {
			connected.Store(true)
			return nil
		},
	})
	defer node.Close()
	callCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(a.lifetime, cancel)()
	defer context.AfterFunc(callCtx, func() { _ = node.Close() })()

	text, err := node.Do(callCtx, args...).Text()
	switch {
	case err == nil:
		err = json.Unmarshal([]byte(text), &reply)
	case a.interruption(ctx) != nil:
		err = a.interruption(ctx)
	case isDenial(err):
		err = fmt.Errorf("%w: %w", ErrDenied, err)
	case callCtx.Err() != nil:
		err = fmt.Errorf("no answer in %s", timeout)
	}
	if err != nil {
		return reply, &callError{addr: addr, sent: connected.Load(), err: err}
	}
	return reply, nil
}
