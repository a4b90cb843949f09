package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"reflect"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/flotilla-kv/flotilla/node/settings"
)

const (
	certificateCheckInterval = time.Second
	maxPEMBytes              = 4 << 20
)

// clientTLS returns the configuration of every port that clients use, or nil if they are in the
// clear. It follows the certificates' files until ctx ends.
func clientTLS(ctx context.Context, v *settings.Values, log *slog.Logger) (*tls.Config, error) {
	if v.TLS.Port == 0 {
		return nil, nil
	}
	c := &certificates{values: v}
	if _, err := c.reload(); err != nil {
		return nil, err
	}
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		defer signal.Stop(hangUps)
		c.follow(ctx, hangUps, log)
	}()
	return &tls.Config{
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return c.config.Load(), nil },
	}, nil
}

// certificates hold the last good contents of the files that the settings name.
type certificates struct {
	values *settings.Values
	config atomic.Pointer[tls.Config]
	loaded pemFiles
}

type pemFiles struct{ cert, key, authorities []byte }

func (c *certificates) follow(ctx context.Context, hangUps <-chan os.Signal, log *slog.Logger) {
	for ticks, logged := time.Tick(certificateCheckInterval), ""; ; {
		select {
		case <-ticks:
		case <-hangUps:
			logged = ""
		case <-ctx.Done():
			return
		}
		switch changed, err := c.reload(); {
		case err == nil:
			if logged = ""; changed {
				log.Info("loaded new TLS certificates", "expires", c.config.Load().Certificates[0].Leaf.NotAfter)
			}
		case err.Error() != logged:
			logged = err.Error()
			log.Error("keeping the old TLS certificates", "error", err)
		}
	}
}

// reload compares contents rather than times, which tell nothing when a link is swapped.
func (c *certificates) reload() (changed bool, err error) {
	files, err := c.read()
	if err != nil || reflect.DeepEqual(files, c.loaded) {
		return false, err
	}
	pair, err := tls.X509KeyPair(files.cert, files.key)
	if err != nil {
		return false, fmt.Errorf("tls-cert-file and tls-key-file: %w", err)
	}
	t, authorities := c.values.TLS, x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(files.authorities) && t.AuthClients != tls.NoClientCert {
		return false, errors.New("tls-ca-cert-file or tls-ca-cert-dir must hold a certificate to check clients with, unless tls-auth-clients is no")
	}
	c.loaded = files
	c.config.Store(&tls.Config{
		Certificates: []tls.Certificate{pair}, ClientAuth: t.AuthClients, ClientCAs: authorities,
		MinVersion: cmp.Or(t.Versions.Min, tls.VersionTLS12), MaxVersion: t.Versions.Max,
		SessionTicketsDisabled: !t.SessionCaching, DynamicRecordSizingDisabled: true,
	})
	return true, nil
}

func (c *certificates) read() (files pemFiles, err error) {
	read := func(setting, path string) []byte {
		text, readErr := readPEM(inFolder(c.values, path))
		if err == nil && readErr != nil {
			err = fmt.Errorf("%s: %w", setting, readErr)
		}
		return append(text, '\n')
	}
	t := c.values.TLS
	files.cert, files.key = read("tls-cert-file", t.CertFile), read("tls-key-file", t.KeyFile)
	if t.CAFile != "" {
		files.authorities = read("tls-ca-cert-file", t.CAFile)
	}
	if t.CADir == "" {
		return files, err
	}
	entries, dirErr := os.ReadDir(inFolder(c.values, t.CADir))
	if dirErr != nil {
		return files, fmt.Errorf("tls-ca-cert-dir: %w", dirErr)
	}
	for _, entry := range entries {
		path := inFolder(c.values, filepath.Join(t.CADir, entry.Name()))
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			files.authorities = append(files.authorities, read("tls-ca-cert-dir", path)...)
		}
	}
	return files, err
}

func readPEM(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxPEMBytes+1))
	if len(text) > maxPEMBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxPEMBytes>>20)
	}
	return text, err
}
