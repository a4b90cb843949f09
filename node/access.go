package node

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/node/settings"
)

// choosePort makes tls-port the node's one client port, if it is given. It refuses settings that
// look as if they asked for encryption, and would leave something in the clear.
func choosePort(v *settings.Values, given settings.Texts) error {
	t := v.TLS
	switch {
	case (t.Cluster || t.Replication) && v.ClusterSecret == "":
		return errors.New("tls-cluster and tls-replication need cluster-secret, which is what encrypts the traffic between nodes")
	case t.Port == 0 && v.Port == 0:
		return errors.New("--port can be 0 only with --tls-port")
	case t.Port == 0 && t.CertFile+t.KeyFile+t.CAFile+t.CADir != "":
		return errors.New("certificates are given, but clients would be served in the clear: give --tls-port in place of --port")
	case t.Port == 0:
		return nil
	case given["port"] != "" && v.Port != 0:
		return errors.New("a node has one client port, and none in the clear beside TLS: with --tls-port, leave --port out or make it 0")
	case t.CertFile == "" || t.KeyFile == "":
		return errors.New("--tls-port needs --tls-cert-file and --tls-key-file")
	}
	v.Port = t.Port
	return nil
}

// checkSecret keeps a node without a secret from listening to other machines. Whether it has a
// password is known for sure only once it has the cluster's users, and is checked again then.
func checkSecret(v *settings.Values, given settings.Texts) error {
	if n := len(v.ClusterSecret); n > 0 && n < peer.MinSecretBytes {
		return fmt.Errorf("cluster-secret must have at least %d characters; `openssl rand -hex 32` makes a good one", peer.MinSecretBytes)
	} else if n > 0 || !v.Exposed() {
		return nil
	}
	missing := "cluster-secret, the same on every node"
	users, err := control.Found("", 0, []control.Node{{Given: given.Changeable()}}, 1, 1).Users.Load()
	if err != nil {
		return err
	} else if _, open := users.Open(); open {
		missing += "; and set requirepass, or have ACL users with passwords and the default user off"
	}
	return fmt.Errorf("--bind %s lets other machines in: set %s", v.Bind, missing)
}

// pinLocalhost replaces the name localhost, which counts as loopback, by an address that is.
func pinLocalhost(v *settings.Values) error {
	if !strings.EqualFold(v.Bind, "localhost") {
		return nil
	}
	addr, err := net.ResolveIPAddr("ip", v.Bind)
	if err != nil {
		return fmt.Errorf("--bind: %w", err)
	} else if !addr.IP.IsLoopback() {
		return fmt.Errorf("--bind: localhost is %s on this machine, which is not loopback; give an address", addr)
	}
	v.Bind = addr.String()
	return nil
}
