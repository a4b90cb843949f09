package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/node/settings"
)

const (
	maxZoneBytes = 64
	maxAddrBytes = 260 // The longest host name, and a port.
)

// Config describes a node.
type Config struct {
	// Given are the settings from its file and flags.
	Given settings.Texts
	// Damage is what an earlier run found wrong with the data, which is then set aside first.
	Damage string
	// NotFollowed lists the file's directives that have no effect.
	NotFollowed []string

	stop context.CancelCauseFunc // Set by Run.
}

// values returns the settings that the node starts with.
func (cfg Config) values() (*settings.Values, error) {
	values := settings.Defaults()
	values.MaxMemory = DefaultMaxMemory()
	values = values.With(cfg.Given)
	if err := choosePort(values, cfg.Given); err != nil {
		return nil, err
	} else if err := complete(values); err != nil {
		return nil, err
	}
	return values, cmp.Or(pinLocalhost(values), checkSecret(values, cfg.Given))
}

// complete checks what the table cannot, and fills in what follows from it.
func complete(cfg *settings.Values) (err error) {
	port := strconv.Itoa(cfg.Port)
	if _, err := peer.Addr(net.JoinHostPort(cfg.Bind, port)); err != nil {
		return fmt.Errorf("--port: %w", err)
	}
	switch {
	case cfg.Dir == "":
		return errors.New("--dir must name the node's data folder")
	case cfg.Bind == "":
		return errors.New("--bind must name an address")
	case cfg.SentinelPort != 0 && cfg.StandalonePort == 0:
		return errors.New("--sentinel-port needs --standalone-port, which is the address that it gives to clients")
	case cfg.SentinelName == "" || strings.ContainsFunc(cfg.SentinelName, unprintable):
		return errors.New("--sentinel-name must be ASCII characters, without spaces")
	case len(cfg.Zone) > maxZoneBytes || strings.ContainsFunc(cfg.Zone, unprintable):
		return fmt.Errorf("--zone must be at most %d ASCII characters, without spaces", maxZoneBytes)
	}
	if cfg.Dir, err = filepath.Abs(cfg.Dir); err != nil {
		return err
	}

	var join []string
	for _, entry := range cfg.Join {
		addr, err := withPort(entry, port)
		if err != nil {
			return fmt.Errorf("--join: %w", err)
		}
		if !slices.Contains(join, addr) {
			join = append(join, addr)
		}
	}
	if cfg.Join = join; cfg.Announce == "" {
		cfg.Announce = ownHost(cfg, port)
	}
	if cfg.Announce, err = withPort(cfg.Announce, port); err != nil {
		return fmt.Errorf("--announce: %w", err)
	}
	return nil
}

func unprintable(r rune) bool { return r <= ' ' || r > '~' }

// withPort returns a valid client address, adding port to a bare host.
func withPort(addr, port string) (string, error) {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		addr = net.JoinHostPort(strings.Trim(addr, "[]"), port)
	}
	if len(addr) > maxAddrBytes || addr[0] == ':' || strings.ContainsFunc(addr, unprintable) || strings.Contains(addr, "/") {
		return "", fmt.Errorf("%q is not HOST or HOST:PORT", addr)
	}
	_, err := peer.Addr(addr)
	return addr, err
}

// ownHost returns the host that this node is reached at. If it is bound to every interface,
// that is its own entry in the join list, or else the address of its first real interface.
func ownHost(cfg *settings.Values, port string) string {
	if ip, err := netip.ParseAddr(cfg.Bind); err != nil || !ip.IsUnspecified() {
		return cfg.Bind
	}
	var local []net.IP
	interfaces, _ := net.InterfaceAddrs()
	for _, addr := range interfaces {
		if network, ok := addr.(*net.IPNet); ok {
			local = append(local, network.IP)
		}
	}
	for _, entry := range cfg.Join {
		if addr, err := net.ResolveTCPAddr("tcp", entry); err == nil && strconv.Itoa(addr.Port) == port && slices.ContainsFunc(local, addr.IP.Equal) {
			return entry
		}
	}
	if i := slices.IndexFunc(local, net.IP.IsGlobalUnicast); i >= 0 {
		return local[i].String()
	}
	return "127.0.0.1"
}
