package admin

import (
	"slices"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

const (
	// A denial is counted with a like one among the last groupedDenials, within groupedWithin.
	groupedDenials = 10
	groupedWithin  = time.Minute
	shownDenials   = 10
	// maxDeniedBytes is how much of a name the log keeps.
	maxDeniedBytes = 1024
)

// A denialLog holds what the node has denied lately.
type denialLog struct {
	mu      sync.Mutex
	entries []loggedDenial // Newest first.
	made    int64
	counts  [acl.NoChannel + 1]int64 // By reason.
}

type loggedDenial struct {
	denied
	id, count      int64
	client         string
	first, updated time.Time
}

type denied struct {
	user, object, context string
	reason                acl.Reason
}

func clipped(name string) string { return string([]byte(name[:min(len(name), maxDeniedBytes)])) }

// LogDenial adds to ACL LOG. The context is toplevel, multi or lua, and client is a line of CLIENT LIST.
func (a *Admin) LogDenial(d *acl.Denial, context, client string) {
	l, now := a.denials, time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[d.Reason]++
	entry := loggedDenial{denied: denied{clipped(d.User), clipped(d.Object), context, d.Reason}, id: l.made, first: now}
	if i := slices.IndexFunc(l.entries[:min(len(l.entries), groupedDenials)], func(e loggedDenial) bool {
		return e.denied == entry.denied && now.Sub(e.updated) <= groupedWithin
	}); i >= 0 {
		entry = l.entries[i]
		l.entries = slices.Delete(l.entries, i, i+1)
	} else {
		l.made++
	}
	entry.count, entry.client, entry.updated = entry.count+1, client, now
	l.entries = slices.Insert(l.entries, 0, entry)
	l.entries = l.entries[:min(len(l.entries), a.cluster.Settings().ACLLogMaxLen)]
}

func (a *Admin) aclLog(out *resp.Writer, args [][]byte) error {
	l := a.denials
	l.mu.Lock()
	defer l.mu.Unlock()
	count, isNumber := int64(shownDenials), true
	if len(args) > 2 {
		count, isNumber = resp.ParseInt(args[2])
	}
	switch {
	case len(args) > 3:
		return spec.SubcommandError(args)
	case len(args) == 3 && spec.Is(args[2], "reset"):
		l.entries = nil
		out.OK()
		return nil
	case !isNumber:
		return resp.ErrNotInteger
	}
	shown := l.entries[:min(max(count, 0), int64(len(l.entries)))]
	out.Array(len(shown))
	for _, e := range shown {
		out.Map(10)
		out.BulkString("count")
		out.Int64(e.count)
		writeTexts(out, "reason", e.reason.String(), "context", e.context, "object", e.object, "username", e.user, "age-seconds")
		out.Double(float64(time.Since(e.updated).Milliseconds()) / 1000)
		writeTexts(out, "client-info", e.client, "entry-id")
		out.Int64(e.id)
		out.BulkString("timestamp-created")
		out.Int64(e.first.UnixMilli())
		out.BulkString("timestamp-last-updated")
		out.Int64(e.updated.UnixMilli())
	}
	return nil
}

func (l *denialLog) info(f *fields) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f.number("acl_access_denied_auth", l.counts[acl.NoLogin])
	f.number("acl_access_denied_cmd", l.counts[acl.NoCommand])
	f.number("acl_access_denied_key", l.counts[acl.NoKey])
	f.number("acl_access_denied_channel", l.counts[acl.NoChannel])
}
