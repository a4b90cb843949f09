package conn

import (
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/hub"
)

const (
	maxPrefixes    = 1024
	maxPrefixBytes = 4096

	errPrefixes resp.Error = "ERR a connection is limited to 1024 prefixes of 4096 bytes"
)

func init() {
	register(map[string]handler{
		"client|tracking":     {run: (*Conn).clientTracking},
		"client|caching":      {run: (*Conn).clientCaching, join: (*Conn).joinCaching},
		"client|getredir":     {run: (*Conn).clientGetRedir},
		"client|trackinginfo": {run: (*Conn).clientTrackingInfo},
	})
}

// A trackingMode is the options of CLIENT TRACKING ON.
type trackingMode struct {
	broadcast, optIn, optOut, noLoop bool
	redirect                         *Conn
	prefixes                         []string
}

// tracking is the state of a connection whose client has a cache. It changes under c.mu.
type tracking struct {
	trackingMode
	cache    *hub.Cache
	broken   bool // An invalidation has found that redirect is closed.
	deferred deferred
}

func (c *Conn) parseTrackingMode(options [][]byte) (m trackingMode, err error) {
	for ; len(options) > 0 && err == nil; options = options[1:] {
		switch option := options[0]; {
		case spec.Is(option, "redirect") && len(options) > 1:
			options = options[1:]
			if m.redirect != nil {
				return m, resp.Error("ERR A client can only redirect to a single other client")
			} else if id, ok := resp.ParseInt(options[0]); !ok {
				err = resp.ErrNotInteger
			} else if m.redirect = c.server.find(id); m.redirect == nil {
				err = resp.Error("ERR The client ID you want redirect to does not exist")
			}
		case spec.Is(option, "prefix") && len(options) > 1:
			if options = options[1:]; len(m.prefixes) == maxPrefixes || len(options[0]) > maxPrefixBytes {
				return m, errPrefixes
			}
			m.prefixes = append(m.prefixes, string(options[0]))
		case spec.Is(option, "bcast"):
			m.broadcast = true
		case spec.Is(option, "optin"):
			m.optIn = true
		case spec.Is(option, "optout"):
			m.optOut = true
		case spec.Is(option, "noloop"):
			m.noLoop = true
		default:
			err = resp.ErrSyntax
		}
	}
	return m, err
}

// check reports whether a mode makes sense, and may follow the current one, which may be nil.
func (m *trackingMode) check(current *tracking) error {
	const disableFirst = " before disabling tracking for this client, and then re-enabling it with a different mode."
	var old trackingMode
	if current != nil {
		old = current.trackingMode
	}
	switch {
	case !m.broadcast && len(m.prefixes) > 0:
		return resp.Error("ERR PREFIX option requires BCAST mode to be enabled")
	case current != nil && old.broadcast != m.broadcast:
		return resp.Error("ERR You can't switch BCAST mode on/off" + disableFirst)
	case m.broadcast && (m.optIn || m.optOut):
		return resp.Error("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case m.optIn && m.optOut:
		return resp.Error("ERR You can't specify both OPTIN mode and OPTOUT mode")
	case (m.optIn && old.optOut) || (m.optOut && old.optIn):
		return resp.Error("ERR You can't switch OPTIN/OPTOUT mode" + disableFirst)
	case len(old.prefixes)+len(m.prefixes) > maxPrefixes:
		return errPrefixes
	}
	for i, prefix := range m.prefixes {
		if err := checkOverlap(prefix, old.prefixes, "an existing"); err != nil {
			return err
		} else if err := checkOverlap(prefix, m.prefixes[i+1:], "another provided"); err != nil {
			return err
		}
	}
	return nil
}

func checkOverlap(prefix string, others []string, which string) error {
	for _, other := range others {
		if strings.HasPrefix(prefix, other) || strings.HasPrefix(other, prefix) {
			return resp.Error("ERR Prefix '" + prefix + "' overlaps with " + which + " prefix '" + other +
				"'. Prefixes for a single client must not overlap.")
		}
	}
	return nil
}

func (c *Conn) clientTracking(args [][]byte) error {
	mode, err := c.parseTrackingMode(args[3:])
	switch {
	case err != nil:
		return err
	case spec.Is(args[2], "off"):
		c.stopTracking()
	case !spec.Is(args[2], "on"):
		return resp.ErrSyntax
	default:
		if err := mode.check(c.tracking); err != nil {
			return err
		}
		c.startTracking(mode)
	}
	c.out.OK()
	return nil
}

func (c *Conn) startTracking(mode trackingMode) {
	t := c.tracking
	if t == nil {
		t = &tracking{cache: c.server.hub.OpenCache(c, c.standalone())}
	}
	if mode.broadcast && len(mode.prefixes) == 0 {
		mode.prefixes = []string{""}
	}
	mode.prefixes = slices.Compact(slices.Sorted(slices.Values(append(mode.prefixes, t.prefixes...))))
	c.mu.Lock()
	if mode.redirect == nil { // Those that waited for the last redirect are now this connection's.
		for _, keys := range t.deferred.take() {
			c.pushInvalidation(keys, false)
		}
	}
	c.tracking, t.trackingMode, t.broken = t, mode, false
	c.mu.Unlock()
	if c.pipeline.Author = 0; mode.noLoop {
		c.pipeline.Author = c.id
	}
	c.server.hub.ConfigureCache(t.cache, c.pipeline.Author, mode.prefixes)
	// A transaction's reads have run by now, whatever their place in it, and were not tracked this way.
	if c.transaction != nil && c.transaction.keyed {
		c.Invalidate(nil)
	}
}

func (c *Conn) stopTracking() {
	if c.tracking == nil {
		return
	}
	c.server.hub.CloseCache(c.tracking.cache)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tracking, c.caching, c.pipeline.Author = nil, false, 0
}

// checkCaching returns the error for CLIENT CACHING with an argument, if any. The receiver may be nil.
func (t *tracking) checkCaching(arg []byte) error {
	switch yes, no := spec.Is(arg, "yes"), spec.Is(arg, "no"); {
	case t == nil:
		return resp.Error("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case yes && !t.optIn:
		return resp.Error("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case no && !t.optOut:
		return resp.Error("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	case !yes && !no:
		return resp.ErrSyntax
	}
	return nil
}

func (c *Conn) clientCaching(args [][]byte) error {
	err := c.tracking.checkCaching(args[2])
	if err == nil {
		c.caching = true
		c.out.OK()
	}
	return err
}

// joinCaching keeps a pipeline of cached reads in one batch.
func (c *Conn) joinCaching(args [][]byte) bool {
	valid := c.tracking.checkCaching(args[2]) == nil
	if valid {
		c.caching = true
		c.pipeline.AddReply(replyOK)
		c.expect(c.last, args, nil)
	}
	return valid
}

// redirectID is -1 while tracking is off, which is when the receiver is nil, and 0 without a redirect.
func (t *tracking) redirectID() int64 {
	switch {
	case t == nil:
		return -1
	case t.redirect == nil:
		return 0
	}
	return t.redirect.id
}

func (c *Conn) clientGetRedir([][]byte) error {
	c.out.Int64(c.tracking.redirectID())
	return nil
}

// describeTracking returns the flags and the redir of CLIENT LIST. The caller holds c.mu.
func (c *Conn) describeTracking() (flags string, redirect int64) {
	if t := c.tracking; t != nil {
		flags = strings.Join(picked([]string{"t", "R", "B"}, true, t.broken, t.broadcast), "")
	}
	return flags, c.tracking.redirectID()
}

// picked returns the names whose conditions hold.
func picked(names []string, conditions ...bool) (held []string) {
	for i, holds := range conditions {
		if holds {
			held = append(held, names[i])
		}
	}
	return held
}

func (c *Conn) clientTrackingInfo([][]byte) error {
	flags, prefixes := []string{"off"}, []string(nil)
	if t := c.tracking; t != nil {
		c.mu.Lock()
		flags = picked([]string{"on", "bcast", "optin", "caching-yes", "optout", "caching-no", "noloop", "broken_redirect"},
			true, t.broadcast, t.optIn, t.optIn && c.caching, t.optOut, t.optOut && c.caching, t.noLoop, t.broken)
		c.mu.Unlock()
		prefixes = t.prefixes
	}
	c.out.Map(3)
	c.out.BulkString("flags")
	c.out.Set(len(flags))
	for _, flag := range flags {
		c.out.BulkString(flag)
	}
	c.out.BulkString("redirect")
	c.out.Int64(c.tracking.redirectID())
	c.out.BulkString("prefixes")
	c.out.Array(len(prefixes))
	for _, prefix := range prefixes {
		c.out.BulkString(prefix)
	}
	return nil
}
