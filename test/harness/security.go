package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/test/wire"
)

// Security says how a cluster is protected. The clients of this package and of wire get in by
// themselves.
type Security int

// Each level has all that the one before has.
const (
	Open       Security = iota
	WithSecret          // A password and a cluster secret.
	WithTLS             // TLS on the client ports, which ask for a certificate.
)

// What a cluster that is not Open has.
const (
	Password = "the-password-of-a-test"
	Secret   = "the-cluster-secret-of-a-test"
)

// NewAdmin returns an admin client that can get into the node at addr. The caller must close it.
func NewAdmin(addr string) *client.Admin { return wire.EndpointAt(addr).Admin() }

// secure gives a new node what the cluster's Security asks for.
func (c *Cluster) secure(n *Node) (err error) {
	if c.security == Open {
		return nil
	}
	n.Args = append(n.Args, "--requirepass", Password, "--cluster-secret", Secret)
	e := client.Endpoint{Password: Password}
	if c.security == WithTLS {
		if c.Authority == nil {
			if c.Authority, err = NewAuthority(filepath.Join(c.dir, "certificates")); err != nil {
				return err
			}
		}
		host, _, _ := net.SplitHostPort(n.Addr)
		if n.Certificate, err = c.Authority.Issue(strconv.Itoa(n.Port), host); err != nil {
			return err
		}
		n.Args = append(n.Args, "--tls-cert-file", n.Certificate.CertFile, "--tls-key-file", n.Certificate.KeyFile, "--tls-ca-cert-file", c.Authority.CertFile)
		e.TLS = c.Authority.ClientConfig()
	}
	for _, e.Addr = range []string{n.Addr, n.StandaloneAddr, n.SentinelAddr} {
		if e.Addr != "" {
			c.unguard = append(c.unguard, wire.Guard(e))
		}
	}
	return nil
}

// A Certificate is a certificate with its key, in memory and in PEM files.
type Certificate struct {
	CertFile, KeyFile string
	Pair              tls.Certificate
}

// An Authority signs certificates.
type Authority struct {
	Certificate
	// Client is a certificate of its own for clients.
	Client Certificate

	dir string
}

// NewAuthority returns an authority that keeps its files in dir.
func NewAuthority(dir string) (a *Authority, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	a = &Authority{dir: dir}
	a.Certificate, err = a.sign("authority", &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	if err == nil {
		a.Client, err = a.sign("client", &x509.Certificate{})
	}
	return a, err
}

// Issue signs a certificate for the server at an IP address. It replaces the files of any with that name.
func (a *Authority) Issue(name, ip string) (Certificate, error) {
	return a.sign(name, &x509.Certificate{IPAddresses: []net.IP{net.ParseIP(ip)}})
}

// ClientConfig trusts only this authority, and shows its Client.
func (a *Authority) ClientConfig() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(a.Pair.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{a.Client.Pair}}
}

func (a *Authority) sign(name string, template *x509.Certificate) (c Certificate, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return c, err
	}
	template.Subject = pkix.Name{CommonName: name}
	// Tests set clocks wrong by up to a year.
	template.NotBefore, template.NotAfter = time.Now().AddDate(-2, 0, 0), time.Now().AddDate(2, 0, 0)
	parent, signer := a.Pair.Leaf, a.Pair.PrivateKey
	if template.IsCA {
		parent, signer = template, key
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	certPEM, keyPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	c.CertFile, c.KeyFile = filepath.Join(a.dir, name+".crt"), filepath.Join(a.dir, name+".key")
	c.Pair, err = tls.X509KeyPair(certPEM, keyPEM)
	return c, errors.Join(certErr, keyErr, err, os.WriteFile(c.CertFile, certPEM, 0o600), os.WriteFile(c.KeyFile, keyPEM, 0o600))
}
