package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"sync"

	"github.com/redis/go-redis/v9"
)

// receiptLifetime is how long the server remembers a call. What it has over ResendWindow is
// for an attempt that is held up on its way.
const receiptLifetime = 2 * ResendWindow

// withReceipt runs a script's body unless a receipt, the last key, shows that this call or a later
// one on the same ticket has run. The last argument is the call's number, and a receipt is that
// and the reply. Numbers have 12 digits, so they compare as text.
const withReceipt = `local call, receipt = table.remove(ARGV), KEYS[#KEYS]
local last = redis.call('GET', receipt)
if last and last > call then return (cmsgpack.unpack(last:sub(13))) end
local reply = (function() %s end)()
redis.call('SET', receipt, call .. cmsgpack.pack(reply), 'PX', '%d')
return reply`

// luaNow sets now to the shard's time, in microseconds.
const luaNow = `
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]`

// A script is Lua whose first key is an object's main key.
type script struct {
	source, sha string
	writes      bool
	receipted   bool
}

// readScript returns a script that changes nothing.
func readScript(source string) *script {
	return &script{source: source, sha: redis.NewScript(source).Hash()}
}

// idempotentScript returns a script that changes nothing when it runs again, however late.
func idempotentScript(source string) *script {
	s := readScript(source)
	s.writes = true
	return s
}

// onceScript returns a script that runs once for each call, and repeats its reply after that.
// The reply must be made of integers, strings and arrays. A body that fails leaves no receipt, so
// it must not once it has written. That is why SPUBLISH, which an ACL may deny, goes in a pcall.
func onceScript(body string) *script {
	s := idempotentScript(fmt.Sprintf(withReceipt, body, receiptLifetime.Milliseconds()))
	s.receipted = true
	return s
}

// run runs a script, and sends it again until it is answered.
func (c *Client) run(ctx context.Context, s *script, keys []string, args ...any) (*redis.Cmd, error) {
	if !s.receipted {
		return c.do(ctx, s.request(nil, keys, args))
	}
	t := c.tickets.take()
	defer c.tickets.give(t)
	return c.do(ctx, s.request(t, keys, args))
}

// request makes a call of the script. One with a receipt needs a ticket, and others take nil.
func (s *script) request(t *ticket, keys []string, args []any) request {
	command := append(make([]any, 0, 5+len(keys)+len(args)), "evalsha", s.sha, len(keys))
	for _, key := range keys {
		command = append(command, key)
	}
	if s.receipted {
		t.calls++
		command[2], command = len(keys)+1, append(command, keys[0]+":call:"+t.name)
		command = append(append(command, args...), strconv.FormatUint(firstCall+t.calls, 36))
	} else {
		command = append(command, args...)
	}
	return request{key: keys[0], args: command, writes: s.writes, source: s.source}
}

// firstCall is the least number that has 12 digits in base 36.
const firstCall = 131621703842267136

// A ticket numbers calls that are made one after another. They share a receipt for each object, so
// a busy object has as many receipts as it has concurrent callers.
type ticket struct {
	name  string
	calls uint64
}

// tickets holds those that are not in use.
type tickets struct {
	mu   sync.Mutex
	free []*ticket
}

func (p *tickets) take() *ticket {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) == 0 {
		return &ticket{name: rand.Text()[:20]}
	}
	t := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	return t
}

func (p *tickets) give(t *ticket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, t)
}
