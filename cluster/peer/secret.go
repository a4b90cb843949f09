package peer

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"net"

	"github.com/flotilla-kv/flotilla/cluster/socket"
)

const (
	// MinSecretBytes is the length of the shortest cluster secret.
	MinSecretBytes = 16
	// Anybody who can connect sees the public key, and can test guesses of the secret against it.
	// These rounds make each guess cost about a tenth of a second.
	secretRounds = 600_000
	// The salt is fixed, as nodes share nothing else before they first talk.
	secretSalt = "flotilla cluster secret 1"
)

// A mismatch says how the other side's cluster secret, or release, differs from this node's.
type mismatch string

const (
	otherSecret    mismatch = "it has another cluster-secret than this node"
	noSecret       mismatch = "it has no cluster-secret, and this node has one"
	unwantedSecret mismatch = "it has a cluster-secret, and this node has none"
)

func (m mismatch) Error() string { return string(m) }

// Keys are what follows from a cluster secret. Every node has the same key pair, and talks only
// to those who prove that they have it too. Nil Keys leave all traffic in the clear.
type Keys struct {
	tls    *tls.Config
	gossip []byte
}

// DeriveKeys is slow on purpose. It returns nil for an empty secret.
func DeriveKeys(secret string) (*Keys, error) {
	if secret == "" {
		return nil, nil
	}
	master, err := pbkdf2.Key(sha256.New, secret, []byte(secretSalt), secretRounds, sha256.Size)
	if err != nil {
		return nil, err
	}
	return expandKeys(master)
}

func expandKeys(master []byte) (*Keys, error) {
	seed, seedErr := hkdf.Expand(sha256.New, master, "identity", ed25519.SeedSize)
	gossip, gossipErr := hkdf.Expand(sha256.New, master, "gossip", 32)
	if err := errors.Join(seedErr, gossipErr); err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	// The certificate only carries the key. Nobody looks at its names or dates.
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return &Keys{gossip: gossip, tls: &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:   tls.RequireAnyClientCert,
		// TLS still has each side sign the handshake with the key that it shows.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return otherSecret
			}
			return nil
		},
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}}, err
}

// offer secures a connection that this node has dialled.
func (k *Keys) offer(conn *socket.Conn) error {
	if k == nil {
		return nil
	}
	err := conn.OfferTLS(k.tls)
	if _, clear := errors.AsType[tls.RecordHeaderError](err); clear {
		return noSecret
	}
	return err
}

// accept secures a connection that another has dialled. If only one of the two has a secret,
// the other is told so in the clear.
func (k *Keys) accept(conn *socket.Conn) error {
	secure, err := conn.OpensWithTLS()
	switch {
	case err != nil || (k == nil && !secure):
		return err
	case k == nil:
		turnAway(conn, noSecret)
		return unwantedSecret
	case !secure:
		turnAway(conn, unwantedSecret)
		return noSecret
	}
	err = conn.AcceptTLS(k.tls)
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return otherSecret // The caller is the first to see a key, and has refused this node's.
	}
	return err
}

func turnAway(conn *socket.Conn, why mismatch) {
	_, _ = conn.ReadArrived(make([]byte, maxHandshakeBytes)) // Or closing would reset the connection.
	_ = WriteMessage(conn, string(why))
}
