package client

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// backupSilence is how long a node may send nothing of a backup. It gives up sooner itself.
const backupSilence = time.Minute

// Backup passes to read one RDB file of the whole cluster, as it arrives. The source goes on past
// the file, so read must stop at the file's own end, having verified its checksum.
func (a *Admin) Backup(ctx context.Context, read func(source io.Reader) error) error {
	_, addr, err := a.reach(ctx)
	if err != nil {
		return err
	}
	conn, err := a.access.Dial(ctx, addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	defer context.AfterFunc(a.lifetime, func() { _ = conn.Close() })()

	source := bufio.NewReader(impatientReader{conn})
	if a.access.Password != "" {
		err = exchange(conn, source, "+OK", "AUTH", cmp.Or(a.access.User, "default"), a.access.Password)
	}
	if err == nil {
		err = exchange(conn, source, "+OK", "REPLCONF", "capa", "eof", "rdb-only", "1")
	}
	if err == nil {
		err = exchange(conn, source, "$EOF:", "SYNC")
	}
	if err == nil {
		err = read(source)
	}
	if err != nil && a.interruption(ctx) != nil {
		return a.interruption(ctx)
	} else if err != nil {
		return fmt.Errorf("backing up through %s: %w", addr, err)
	}
	return nil
}

// exchange sends a command, and reads a line that must start with want.
func exchange(conn io.Writer, source *bufio.Reader, want string, args ...string) error {
	command := fmt.Appendf(nil, "*%d\r\n", len(args))
	for _, arg := range args {
		command = fmt.Appendf(command, "$%d\r\n%s\r\n", len(arg), arg)
	}
	if _, err := conn.Write(command); err != nil {
		return err
	}
	line, err := source.ReadSlice('\n')
	if reply := strings.TrimSpace(string(line)); err == nil && !strings.HasPrefix(reply, want) {
		return errors.New(strings.TrimPrefix(reply, "-"))
	}
	return err
}

type impatientReader struct{ conn net.Conn }

func (r impatientReader) Read(b []byte) (int, error) {
	_ = r.conn.SetReadDeadline(time.Now().Add(backupSilence))
	return r.conn.Read(b)
}
