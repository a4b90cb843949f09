package client

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// maxRefill keeps a limiter's times exact in Lua's numbers.
const maxRefill = 10 * 365 * 24 * time.Hour

var (
	// The key counts a window's calls, and expires with it. The reply is the count with this call,
	// and the window's milliseconds.
	windowScript = onceScript(`
local used, left = (redis.call('GET', KEYS[1]) or 0) + ARGV[1], redis.call('PTTL', KEYS[1])
if used <= ARGV[2] + 0 then
	if left < 0 then
		left = ARGV[3] + 0
		redis.call('SET', KEYS[1], used, 'PX', left)
	else
		redis.call('INCRBY', KEYS[1], ARGV[1])
	end
end
return {used, left}`)

	// This is the generic cell rate algorithm. The key holds the time at which all that was allowed
	// will have been paid for. The reply is how far off that is with this call, in microseconds.
	smoothScript = onceScript(luaNow + `
local debt = math.max((redis.call('GET', KEYS[1]) or 0) - now, 0) + ARGV[1]
if debt <= ARGV[2] + 0 then redis.call('SET', KEYS[1], now + debt, 'PX', math.ceil(debt / 1000)) end
return debt`)
)

// A Limit is Count calls in each Period.
type Limit struct {
	Count  int
	Period time.Duration
	// Burst is how many calls a smooth limiter allows at once. The default is Count.
	Burst int
}

// A Decision is a limiter's answer.
type Decision struct {
	Allowed bool
	// Remaining is how many more calls would be allowed now.
	Remaining int
	// RetryAfter is when a refused call would be allowed, if no other came first.
	RetryAfter time.Duration
	// ResetAfter is when the whole allowance will be back.
	ResetAfter time.Duration
}

// A Limiter gives each key an allowance. It goes by the server's time, and refused calls cost nothing.
type Limiter struct {
	client   *Client
	keys     keyspace
	most     int           // What it allows at once.
	window   time.Duration // Zero for a smooth limiter.
	interval time.Duration // What a call costs a smooth limiter.
}

// NewWindowLimiter returns a limiter that allows Count calls in a window of Period, which opens with
// its first call. So up to twice that many can come around the end of a window.
func NewWindowLimiter(c *Client, name string, limit Limit) (*Limiter, error) {
	if limit.Count <= 0 || limit.Count > 1e15 || limit.Period < time.Millisecond || limit.Period > maxRefill {
		return nil, errors.New("a limit needs a count from 1 to 10^15, and a period from 1 ms to 10 years")
	}
	return &Limiter{client: c, keys: newKeyspace("window", name), most: limit.Count, window: limit.Period}, nil
}

// NewSmoothLimiter returns a limiter that allows Burst calls at once, and regains one in every
// Period/Count, rounded up to a microsecond.
func NewSmoothLimiter(c *Client, name string, limit Limit) (*Limiter, error) {
	if limit.Count <= 0 || limit.Period > maxRefill || limit.Period/time.Duration(limit.Count) < time.Microsecond {
		return nil, errors.New("a limit needs a period of up to 10 years, and from one call in that to a million a second")
	}
	count := time.Duration(limit.Count)
	interval := ((limit.Period+count-1)/count + time.Microsecond - 1).Truncate(time.Microsecond)
	burst := positiveOr(limit.Burst, limit.Count)
	if time.Duration(burst) > 2*maxRefill/interval {
		return nil, errors.New("a limit's burst must be regained within 20 years")
	}
	return &Limiter{client: c, keys: newKeyspace("smooth", name), most: burst, interval: interval}, nil
}

// Allow is AllowN for one call.
func (l *Limiter) Allow(ctx context.Context, key string) (Decision, error) {
	return l.AllowN(ctx, key, 1)
}

// AllowN takes n calls from the allowance of key, or none. It is an error to ask for more than
// could ever be allowed at once.
func (l *Limiter) AllowN(ctx context.Context, key string, n int) (Decision, error) {
	if n < 1 || n > l.most {
		return Decision{}, notApplied(fmt.Errorf("the limiter allows from 1 to %d calls at once, not %d", l.most, n))
	}
	keys := []string{l.keys.key(key)}
	if l.window > 0 {
		return l.allowInWindow(ctx, keys, n)
	}
	return l.allowSmoothly(ctx, keys, n)
}

func (l *Limiter) allowInWindow(ctx context.Context, keys []string, n int) (Decision, error) {
	reply, err := l.client.run(ctx, windowScript, keys, n, l.most, millis(l.window))
	if err != nil {
		return Decision{}, err
	}
	state, err := reply.Int64Slice()
	if err != nil {
		return Decision{}, err
	}
	used, left := int(state[0]), time.Duration(state[1]+1)*time.Millisecond // A key lasts through its last millisecond.
	if used > l.most {
		return Decision{Remaining: max(l.most-used+n, 0), RetryAfter: left, ResetAfter: left}, nil
	}
	return Decision{Allowed: true, Remaining: l.most - used, ResetAfter: left}, nil
}

func (l *Limiter) allowSmoothly(ctx context.Context, keys []string, n int) (Decision, error) {
	cost, credit := time.Duration(n)*l.interval, time.Duration(l.most)*l.interval
	reply, err := l.client.run(ctx, smoothScript, keys, cost.Microseconds(), credit.Microseconds())
	if err != nil {
		return Decision{}, err
	}
	micros, err := reply.Int64()
	if err != nil {
		return Decision{}, err
	}
	debt := time.Duration(micros) * time.Microsecond
	d := Decision{Allowed: debt <= credit}
	if !d.Allowed {
		// The server's time moves in whole milliseconds.
		d.RetryAfter, debt = time.Duration(millis(debt-credit))*time.Millisecond, debt-cost
	}
	d.Remaining, d.ResetAfter = max(int((credit-debt)/l.interval), 0), debt
	return d, nil
}
