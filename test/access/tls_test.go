package access

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

func awaitText(t *testing.T, read func() string, text string) {
	t.Helper()
	require.NoError(t, harness.Await(func() error {
		if all := read(); !strings.Contains(all, text) {
			return fmt.Errorf("%q is not in: %s", text, all)
		}
		return nil
	}))
}

// logIn returns why a client with a configuration of TLS, or none, cannot log in.
func logIn(addr string, config *tls.Config) error {
	conn, err := wire.DialEndpoint(client.Endpoint{Addr: addr, Password: harness.Password, TLS: config})
	if err == nil {
		_ = conn.Close()
	}
	return err
}

func TestAClusterWithTLS(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Security: harness.WithTLS, Standalone: true})
	for name, test := range map[string]func(*testing.T, *harness.Cluster){
		"admits only trusted certificates on every port": admitsOnlyTrustedCertificates,
		"carries large and blocked requests":             carriesLargeAndBlockedRequests,
		"is reached by the command line":                 isReachedByTheCommandLine,
		"reloads certificates":                           reloadsCertificates,
		"keeps out a node with another secret":           keepsOutAnotherSecret,
	} {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
	for _, n := range c.Nodes {
		stored, err := os.ReadFile(filepath.Join(n.Dir, "node.json"))
		require.NoError(t, err)
		assert.NotContains(t, n.Log()+string(stored)+as(t, n.Addr).Ask("CONFIG GET *"), harness.Secret)
	}
}

func admitsOnlyTrustedCertificates(t *testing.T, c *harness.Cluster) {
	stranger, err := harness.NewAuthority(t.TempDir())
	require.NoError(t, err)
	n, roots := c.Nodes[0], c.Authority.ClientConfig().RootCAs
	for _, addr := range []string{n.Addr, n.StandaloneAddr, n.SentinelAddr} {
		assert.NoError(t, logIn(addr, c.Authority.ClientConfig()))
		assert.ErrorContains(t, logIn(addr, nil), "only TLS")
		assert.Error(t, logIn(addr, &tls.Config{RootCAs: roots}))
		assert.Error(t, logIn(addr, &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{stranger.Client.Pair}}))
	}
}

func carriesLargeAndBlockedRequests(t *testing.T, c *harness.Cluster) {
	large := strings.Repeat("0123456789", 200_000)
	talk, other := as(t, c.Nodes[0].StandaloneAddr), as(t, c.Nodes[1].StandaloneAddr)
	talk.Expect("SET large "+large, "OK")
	// These are more than the socket holds, and nobody reads them yet.
	require.NoError(t, talk.SendRaw([]byte(strings.Repeat("GET large\r\n", 8)+"BLPOP queue 0\r\n")))
	blocked := func(count string) {
		awaitText(t, func() string { return as(t, c.Nodes[0].StandaloneAddr).Ask("INFO clients") }, "blocked_clients:"+count)
	}
	blocked("1")
	talk.Say("ECHO meanwhile")
	other.Expect("RPUSH queue job", "1")
	for range 8 {
		require.True(t, large == talk.Next()) //nolint:testifylint // A failure would print both.
	}
	assert.Equal(t, []string{"[queue job]", "meanwhile"}, []string{talk.Next(), talk.Next()})

	talk.Say("BLPOP queue 0")
	blocked("1")
	require.NoError(t, talk.Close())
	blocked("0")
	other.Expect("QUIT", "OK")
	_, err := other.Receive()
	assert.ErrorIs(t, err, io.EOF)
}

func isReachedByTheCommandLine(t *testing.T, c *harness.Cluster) {
	addr, file := c.Nodes[0].Addr, filepath.Join(t.TempDir(), "dump.rdb")
	run := func(args ...string) (string, error) {
		stdout, stderr, err := harness.Run(append(args, "--cacert", c.Authority.CertFile,
			"--cert", c.Authority.Client.CertFile, "--key", c.Authority.Client.KeyFile)...)
		return stdout + stderr, err
	}
	as(t, c.Nodes[0].StandaloneAddr).Expect("ACL SETUSER operator on >open-sesame ~* &* +@all", "OK", "MSET a 1 b 2 c 3", "OK")
	for _, command := range [][]string{{"cluster", "check"}, {"backup", file}, {"import", "--replace", file}} {
		output, err := run(append(command, "--addr", "rediss://operator:open-sesame@"+addr)...)
		assert.NoError(t, err, output)
		output, err = run(append(command, "--addr", addr, "--password", "hunter2")...)
		assert.Error(t, err)
		assert.Contains(t, output, "WRONGPASS")
		assert.NotContains(t, output, "hunter2")
	}
	admin := client.NewAdmin(addr, client.WithTLS(c.Authority.ClientConfig()))
	defer admin.Close()
	_, err := admin.WaitJob(t.Context(), 1, nil)
	assert.ErrorIs(t, err, client.ErrDenied)
	assert.NotContains(t, err.Error(), "no news")
}

func reloadsCertificates(t *testing.T, c *harness.Cluster) {
	n := c.Nodes[2]
	served := func() string {
		conn, err := tls.Dial("tcp", n.Addr, c.Authority.ClientConfig())
		require.NoError(t, err)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].SerialNumber.String()
	}
	earlier := as(t, n.Addr)
	require.NoError(t, os.WriteFile(n.Certificate.CertFile, []byte("broken"), 0o600))
	require.NoError(t, syscall.Kill(n.Pid(), syscall.SIGHUP))
	awaitText(t, n.Log, "keeping the old TLS certificates")
	assert.Equal(t, n.Certificate.Pair.Leaf.SerialNumber.String(), served())

	renewed, err := c.Authority.Issue(strconv.Itoa(n.Port), "127.0.0.1")
	require.NoError(t, err)
	awaitText(t, served, renewed.Pair.Leaf.SerialNumber.String())
	earlier.Expect("PING", "PONG")
}

func keepsOutAnotherSecret(t *testing.T, c *harness.Cluster) {
	n, err := c.PrepareNode()
	require.NoError(t, err)
	defer c.Forget(n)
	n.Args = append(n.Args, "--cluster-secret", "another-secret-altogether")
	require.NoError(t, n.Start())
	awaitText(t, n.Log, "another cluster-secret")
	awaitText(t, c.Nodes[0].Log, "another cluster-secret")
	awaitText(t, n.Log, "waiting to found or join")
	assert.Equal(t, 1, strings.Count(c.Nodes[0].Log(), "another cluster-secret"))
	status, err := c.Nodes[0].Status()
	require.NoError(t, err)
	assert.Len(t, status.Nodes, 3)
}

func TestARedisConfWithTLSStartsANode(t *testing.T) {
	t.Parallel()
	c := harness.Prepare(t, harness.Config{Nodes: 1, Shards: 1, Security: harness.WithTLS})
	n, path := c.Nodes[0], filepath.Join(t.TempDir(), "redis.conf")
	require.NoError(t, os.WriteFile(path, []byte("port 0\nbind localhost\ntls-cluster yes\ntls-replication yes\ntls-auth-clients no\n"+
		"tls-protocols \"TLSv1.3\"\nauth-timeout 3s\n"), 0o600))
	n.Args = append(n.Args, path)
	require.NoError(t, c.StartAll())

	silent, err := net.Dial("tcp", n.Addr)
	require.NoError(t, err)
	defer silent.Close()
	roots := c.Authority.ClientConfig().RootCAs
	assert.NoError(t, logIn(n.Addr, &tls.Config{RootCAs: roots}))
	assert.ErrorContains(t, logIn(n.Addr, &tls.Config{RootCAs: roots, MaxVersion: tls.VersionTLS12}), "protocol version")
	require.NoError(t, silent.SetReadDeadline(time.Now().Add(harness.Patience)))
	_, err = silent.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
}

func TestUnsafeSettingsStopTheStart(t *testing.T) {
	t.Parallel()
	ports, err := harness.ReservePorts(2)
	require.NoError(t, err)
	defer ports.Release()
	port, other := strconv.Itoa(ports.First), strconv.Itoa(ports.First+1)
	for want, args := range map[string][]string{
		"set cluster-secret, the same on every node; and set requirepass": {"--port", port, "--bind", "0.0.0.0"},
		"set cluster-secret, the same on every node\n":                    {"--port", port, "--bind", "0.0.0.0", "--requirepass", "hunter2"},
		"has no password":              {"--port", port, "--bind", "0.0.0.0", "--cluster-secret", harness.Secret},
		"at least 16 characters":       {"--port", port, "--cluster-secret", "hunter2"},
		"need cluster-secret":          {"--port", port, "--tls-cluster", "yes"},
		"served in the clear":          {"--port", port, "--tls-cert-file", "a"},
		"one client port":              {"--port", port, "--tls-port", other},
		"needs --tls-cert-file":        {"--tls-port", port},
		"tls-cert-file: open /no/such": {"--tls-port", port, "--tls-cert-file", "/no/such", "--tls-key-file", "/no/such"},
	} {
		_, stderr, err := harness.Run(slices.Concat([]string{"server", "--dir", t.TempDir()}, args)...)
		assert.Error(t, err, args)
		assert.Contains(t, stderr, want)
		assert.NotContains(t, stderr, "hunter2")
	}
}

func TestDevRunsWithAPasswordThatItKnowsOrNot(t *testing.T) {
	ports, err := harness.ReservePorts(1, 100, 200, 300)
	require.NoError(t, err)
	defer ports.Release()
	dir := t.TempDir()
	for i, knows := range []bool{true, false} {
		t.Setenv("FLOTILLA_REQUIREPASS", secret)
		log := filepath.Join(dir, strconv.Itoa(i)+".log")
		dev, err := harness.Spawn(log, "dev", "--nodes", "1", "--shards", "1", "--port", strconv.Itoa(ports.First), "--dir", dir)
		require.NoError(t, err)
		defer dev.Kill()
		printed := func() string {
			text, _ := os.ReadFile(log)
			return string(text)
		}
		awaitText(t, printed, "Ctrl-C stops them all")
		assert.Equal(t, knows, !strings.Contains(printed(), "health is not known"))
		assert.NotContains(t, printed(), secret)
		if knows {
			as(t, ports.Addr(0), secret).Expect("CONFIG SET requirepass changed", "OK")
		}
		require.NoError(t, dev.Stop(harness.Patience))
	}
}
