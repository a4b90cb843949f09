package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/flotilla-kv/flotilla/client"
)

// endpointFlags are the flags that say how to reach a cluster and get in.
type endpointFlags struct {
	addrFlag, prefix                        string // The other flags' names start with prefix.
	addr, user, password, caCert, cert, key string
}

// register adds the flags for the cluster that a command works on.
func (f *endpointFlags) register(flags *pflag.FlagSet) {
	f.addrFlag = "addr"
	flags.StringVar(&f.addr, f.addrFlag, "127.0.0.1:"+strconv.Itoa(defaultPort), "any node, as host:port or redis[s]://[user:password@]host:port")
	f.registerAccess(flags)
}

// registerSource adds the flags for the Redis that an import copies.
func (f *endpointFlags) registerSource(flags *pflag.FlagSet) {
	f.addrFlag, f.prefix = "from", "from-"
	flags.StringVar(&f.addr, f.addrFlag, "", "copy the Redis or Redis Cluster at this `URL`: redis[s]://[user:password@]host:port")
	f.registerAccess(flags)
}

func (f *endpointFlags) registerAccess(flags *pflag.FlagSet) {
	where := " for --" + f.addrFlag
	flags.StringVar(&f.user, f.prefix+"user", "", "ACL user"+where+", or else $"+f.variable("user"))
	flags.StringVar(&f.password, f.prefix+"password", "", "password"+where+", or else $"+f.variable("password")+", which other users cannot see")
	flags.StringVar(&f.caCert, f.prefix+"cacert", "", "use TLS"+where+", and trust the authorities in this `file` rather than the system's")
	flags.StringVar(&f.cert, f.prefix+"cert", "", "use TLS"+where+", and show the client certificate in this `file`")
	flags.StringVar(&f.key, f.prefix+"key", "", "`file` with the private key of --"+f.prefix+"cert")
}

func (f *endpointFlags) variable(name string) string {
	return "FLOTILLA_" + strings.ToUpper(strings.ReplaceAll(f.prefix+name, "-", "_"))
}

// endpoint prefers a flag to the URL, and that to the environment.
func (f *endpointFlags) endpoint() (client.Endpoint, error) {
	e, err := client.ParseEndpoint(f.addr)
	if err != nil {
		return e, fmt.Errorf("--%s: %w", f.addrFlag, err)
	}
	e.User = cmp.Or(f.user, e.User, os.Getenv(f.variable("user")))
	e.Password = cmp.Or(f.password, e.Password, os.Getenv(f.variable("password")))
	switch {
	case e.User != "" && e.Password == "":
		err = fmt.Errorf("a user needs a password: give --%spassword, or set %s", f.prefix, f.variable("password"))
	case f.caCert+f.cert+f.key == "":
	case e.TLS == nil && e.Addr != f.addr:
		err = fmt.Errorf("--%s: certificates need rediss://, not redis://", f.addrFlag)
	default:
		e.TLS, err = f.loadTLS()
	}
	return e, err
}

func (f *endpointFlags) loadTLS() (*tls.Config, error) {
	config := &tls.Config{}
	if f.caCert != "" {
		text, err := os.ReadFile(f.caCert)
		if config.RootCAs = x509.NewCertPool(); err != nil {
			return nil, fmt.Errorf("--%scacert: %w", f.prefix, err)
		} else if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--%scacert: %s holds no certificate in PEM", f.prefix, f.caCert)
		}
	}
	if f.cert+f.key != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, cmp.Or(f.key, f.cert))
		if err != nil {
			return nil, fmt.Errorf("--%scert and --%[1]skey: %w", f.prefix, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// String returns the flags again, without the password, for a command that is suggested.
func (f *endpointFlags) String() string {
	e, _ := client.ParseEndpoint(f.addr) // It has been used already.
	if e.TLS != nil {
		e.Addr = "rediss://" + e.Addr
	}
	text := "--" + f.addrFlag + " " + e.Addr
	for _, flag := range [][2]string{{"user", cmp.Or(f.user, e.User)}, {"cacert", f.caCert}, {"cert", f.cert}, {"key", f.key}} {
		if flag[1] != "" {
			text += " --" + f.prefix + flag[0] + " " + flag[1]
		}
	}
	return text
}
