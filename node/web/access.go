package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

// A right is the commands that a user must be allowed, all of them.
type right []*spec.Command

var (
	toWatch      = right{spec.Named("info"), spec.Named("flotilla|status")}
	toSeeClients = right{spec.Named("client|list")}
	toProfile    = adminCommands()
)

func adminCommands() right {
	category, _ := acl.Category("admin")
	return slices.DeleteFunc(slices.Clone(spec.All()), func(c *spec.Command) bool { return c.Categories&category == 0 || c.Subcommands != nil })
}

// denial returns why a user lacks the right, or nil. Keys and channels play no part.
func (r right) denial(user *acl.User) *acl.Denial {
	for _, command := range r {
		args := bytes.Split([]byte(command.Name), []byte("|"))
		for len(args) < max(command.Arity, -command.Arity) {
			args = append(args, []byte("0"))
		}
		if d := user.Check(command, args); d != nil && d.Reason == acl.NoCommand {
			return d
		}
	}
	return nil
}

type userKey struct{}

// userOf returns the user that guard has let in.
func userOf(r *http.Request) *acl.User { return r.Context().Value(userKey{}).(*acl.User) }

// guard lets through the requests of users that have a right.
func (n *node) guard(needed right, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS != nil && len(r.TLS.VerifiedChains) == 0 && n.cluster.Settings().TLS.AuthClients == tls.RequireAndVerifyClientCert {
			say(w, http.StatusForbidden, "a client certificate is needed")
			return
		}
		name, password, given := r.BasicAuth()
		if name == "" {
			name = acl.DefaultName
		}
		user := n.cluster.Users().Get(name)
		if !user.Accepts(password) || (!given && !user.NoPassword) {
			if given {
				n.logDenial(r, &acl.Denial{User: name, Reason: acl.NoLogin, Object: "AUTH"})
			}
			challenge(w, "a user's name and password are needed")
			return
		}
		if user.NoPassword && !n.isOwnHost(r.Host) {
			say(w, http.StatusMisdirectedRequest, "without a password, ask for this node by its address or as localhost")
			return
		}
		if fromOtherSite(r) {
			say(w, http.StatusForbidden, "other sites may only link to the page")
			return
		}
		denial := needed.denial(user)
		switch {
		case denial == nil:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, user)))
		case given:
			n.logDenial(r, denial)
			say(w, http.StatusForbidden, denial.Explain(false))
		default: // Some other user may be allowed, so a browser should ask.
			challenge(w, denial.Explain(false))
		}
	})
}

func challenge(w http.ResponseWriter, why string) {
	w.Header().Set("WWW-Authenticate", `Basic realm="Flotilla", charset="UTF-8"`)
	say(w, http.StatusUnauthorized, why)
}

func (n *node) logDenial(r *http.Request, d *acl.Denial) {
	n.admin.LogDenial(d, "toplevel", "addr="+r.RemoteAddr+" cmd=http")
}

// isOwnHost tells this node's names from one that a web site has pointed at loopback, in order to
// read the port through its visitor's browser.
func (n *node) isOwnHost(hostPort string) bool {
	hostOf := func(addr string) string { return strings.ToLower((&url.URL{Host: addr}).Hostname()) }
	host := hostOf(hostPort)
	_, err := netip.ParseAddr(host)
	return err == nil || host == "localhost" || host == hostOf(n.cluster.Network().SelfAddr())
}

// fromOtherSite reports whether another site's page has made a browser send the request, which
// might start a profile with the password that the browser remembers.
func fromOtherSite(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return (site == "cross-site" || site == "same-site") && r.URL.Path != "/"
}
