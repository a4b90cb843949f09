package client

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"
)

// DefaultSessionTTL is the TTL of sessions whose options give none.
const DefaultSessionTTL = 30 * time.Minute

// ErrNoSession is the error for an id that has expired, was destroyed, or never was one.
var ErrNoSession = notApplied(errors.New("no such session"))

// A session is a hash. The field with the empty name keeps one without other fields in being.
const luaSetFields = `
for i = 2, #ARGV, 2 do redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1]) end`

// luaTouchSession starts a session's TTL again, or answers 0.
const luaTouchSession = `
if redis.call('PEXPIRE', KEYS[1], ARGV[1]) == 0 then return 0 end`

var (
	createSessionScript = onceScript(`redis.call('HSET', KEYS[1], '', '')` + luaSetFields + luaTouchSession + ` return 1`)
	setFieldsScript     = onceScript(luaTouchSession + luaSetFields + ` return 1`)
	unsetFieldsScript   = onceScript(luaTouchSession + `
for i = 2, #ARGV do redis.call('HDEL', KEYS[1], ARGV[i]) end
return 1`)
	getSessionScript = idempotentScript(`
redis.call('PEXPIRE', KEYS[1], ARGV[1])
return redis.call('HGETALL', KEYS[1])`)
)

var errEmptyField = notApplied(errors.New("a session's field needs a name"))

// SessionOptions are the settings of Sessions.
type SessionOptions struct {
	// TTL is how long a session lasts after its last use. The default is DefaultSessionTTL.
	TTL time.Duration
}

// Sessions keeps fields under unguessable ids. The server sees only a hash of each id, so neither a
// backup nor a list of keys lets anyone in.
type Sessions struct {
	client *Client
	keys   keyspace
	ttl    int64 // In milliseconds.
}

// NewSessions returns the sessions with the given name.
func NewSessions(c *Client, name string, options SessionOptions) *Sessions {
	return &Sessions{client: c, keys: newKeyspace("session", name), ttl: millis(positiveOr(options.TTL, DefaultSessionTTL))}
}

func (s *Sessions) key(id string) string {
	digest := sha256.Sum256([]byte(id))
	return s.keys.key(hex.EncodeToString(digest[:16]))
}

// Create starts a session, and returns its id: 128 random bits or more, in letters and digits.
func (s *Sessions) Create(ctx context.Context, fields map[string]string) (id string, err error) {
	id = rand.Text()
	if err := s.write(ctx, createSessionScript, id, fields); err != nil {
		return "", err
	}
	return id, nil
}

// Get returns a session's fields, and starts its TTL again.
func (s *Sessions) Get(ctx context.Context, id string) (map[string]string, error) {
	reply, err := s.client.run(ctx, getSessionScript, []string{s.key(id)}, s.ttl)
	if err != nil {
		return nil, err
	}
	pairs, err := reply.StringSlice()
	if err != nil {
		return nil, err
	} else if len(pairs) == 0 {
		return nil, ErrNoSession
	}
	fields := make(map[string]string, len(pairs)/2)
	for i := 0; i < len(pairs); i += 2 {
		fields[pairs[i]] = pairs[i+1]
	}
	delete(fields, "")
	return fields, nil
}

// Set sets some fields, atomically, and starts the TTL again. It brings no session back.
func (s *Sessions) Set(ctx context.Context, id string, fields map[string]string) error {
	return s.write(ctx, setFieldsScript, id, fields)
}

// Unset removes some fields, atomically, and starts the TTL again.
func (s *Sessions) Unset(ctx context.Context, id string, names ...string) error {
	args := []any{s.ttl}
	for _, name := range names {
		if name == "" {
			return errEmptyField
		}
		args = append(args, name)
	}
	return s.change(ctx, unsetFieldsScript, id, args)
}

// Destroy ends a session, if there is one.
func (s *Sessions) Destroy(ctx context.Context, id string) error {
	key := s.key(id)
	_, err := s.client.do(ctx, request{key: key, args: []any{"del", key}, writes: true}) // No id is used again.
	return err
}

func (s *Sessions) write(ctx context.Context, write *script, id string, fields map[string]string) error {
	args := []any{s.ttl}
	for name, value := range fields {
		if name == "" {
			return errEmptyField
		}
		args = append(args, name, value)
	}
	return s.change(ctx, write, id, args)
}

func (s *Sessions) change(ctx context.Context, change *script, id string, args []any) error {
	found, err := s.client.confirm(ctx, change, []string{s.key(id)}, args...)
	if err == nil && !found {
		return ErrNoSession
	}
	return err
}
