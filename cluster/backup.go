package cluster

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/catalog"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/cluster/socket"
	"github.com/flotilla-kv/flotilla/failpoint"
	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/node/settings"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	// A backup keeps alive the pages that writes have since copied, so a node writes few at a
	// time, and holds few clones of its shards for them.
	maxBackups  = 2
	maxSections = 4
	// backupPatience is how long a backup goes on while it can get none of the slots that it lacks.
	backupPatience = 20 * time.Second
	backupPause    = 50 * time.Millisecond
	// sectionSilence is how long a leader may send nothing, and sectionStall how long it waits
	// for a node to take more, which may be waiting for its own client.
	sectionSilence = 10 * time.Second
	sectionStall   = 2 * time.Minute
	// maxHeldBytes is how much of a slot is held back until the slot is whole. If its leader is
	// lost after more than that, the slot cannot be taken again from the next.
	maxHeldBytes = 16 << 20
)

var (
	errTooManyBackups  = fmt.Errorf("this node is already writing %d backups", maxBackups)
	errTooManySections = fmt.Errorf("its leader is already serving %d backups", maxSections)
)

// A spoiledError means that a backup holds bytes which nothing can follow.
type spoiledError struct{ error }

// Backup writes the whole cluster to dst as one RDB file, or only its functions. Each slot is
// from one moment after the call. It writes nothing if it cannot begin.
func (c *Cluster) Backup(ctx context.Context, dst io.Writer, onlyFunctions bool) error {
	if !c.backups.TryAcquire(1) {
		return errTooManyBackups
	}
	defer c.backups.Release(1)
	if err := c.AwaitCatalog(); err != nil {
		return err
	}
	out := bufio.NewWriterSize(dst, socket.ChunkBytes)
	file := rdb.NewFile(out)
	head := rdb.NewWriter(file)
	if !onlyFunctions {
		c.describe(head)
	}
	for _, source := range catalog.SourcesOf(c.Catalog().Libraries()) {
		head.Function(source)
	}
	err := head.Flush()
	if err == nil && !onlyFunctions {
		err = (&backup{Cluster: c, file: file}).takeAll(ctx)
	}
	if err == nil {
		err = file.Close()
	}
	if err == nil {
		err = out.Flush()
	}
	return err
}

// describe writes the fields that Redis ignores.
func (c *Cluster) describe(w *rdb.Writer) {
	state, shared := c.state.Load(), settings.Texts{}
	for name, text := range state.Settings {
		if s := settings.Find(name); s != nil && !s.Secret {
			shared[name] = text
		}
	}
	encoded, _ := json.Marshal(shared) // Strings always encode.
	w.Aux("ctime", fmt.Append(nil, time.Now().Unix()))
	w.Aux("flotilla-settings", encoded)
	for _, user := range state.Users {
		w.Aux("flotilla-user", user)
	}
}

// A backup gathers every slot exactly once.
type backup struct {
	*Cluster
	file    io.Writer
	covered slots.Set
	held    bytes.Buffer
}

func (b *backup) missing() slots.Ranges { return slots.Split(1).Without(b.covered.Ranges()) }

// takeAll goes round the shards. Their own logs say what they own, and slots may move from a
// shard that is still to come to one that has had its turn, so one round may not be enough.
func (b *backup) takeAll(ctx context.Context) error {
	for progressed := time.Now(); ; {
		cause := errors.New("no shard owns them")
		for _, route := range b.Layout().Routes {
			before := b.covered
			err := b.take(ctx, &route)
			if _, spoiled := errors.AsType[spoiledError](err); spoiled {
				return err
			} else if err != nil {
				cause = fmt.Errorf("shard %d: %w", route.ID, err)
			}
			if len(b.missing()) == 0 {
				return nil
			} else if b.covered != before {
				progressed = time.Now()
			}
		}
		if time.Since(progressed) > backupPatience {
			return fmt.Errorf("cannot read the slots %s: %w", b.missing(), cause)
		}
		if err := signal.Sleep(ctx, backupPause); err != nil {
			return err
		}
	}
}

// A sectionRequest asks a shard's leader for those of some slots that it owns. The answer is a
// sectionHeader and then its slots in order, each as chunks of which only the last is empty:
//
//	chunk = length, 4 bytes  part of an RDB file
type sectionRequest struct {
	Shard uint32       `json:"shard"`
	Slots slots.Ranges `json:"slots"`
}

type sectionHeader struct {
	Slots slots.Ranges `json:"slots"`
	Error string       `json:"error,omitempty"`
}

// take adds the missing slots that a shard owns.
func (b *backup) take(ctx context.Context, route *Route) error {
	request := sectionRequest{Shard: route.ID, Slots: b.missing()}
	leader, _ := b.Leader(route)
	if leader == b.self {
		return b.withSection(request, func(keys *keyspace.Keyspace, owned slots.Ranges, now int64) error {
			if _, err := dump.WriteKeys(b.file, keys, owned, now); err != nil {
				return spoiledError{err}
			}
			b.covered.Add(owned...)
			return nil
		})
	} else if !b.network.Reachable(leader) {
		return errors.New("it has no leader")
	}
	conn, err := b.network.Link(leader).Dial(ctx, peer.StreamBackup)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	stream := socket.StallGuard{Conn: conn, Patience: sectionSilence}
	if err := peer.WriteMessage(stream, request); err != nil {
		return err
	}
	return b.receive(bufio.NewReaderSize(stream, socket.ChunkBytes))
}

func (b *backup) receive(r io.Reader) error {
	header, err := peer.ReadMessage[sectionHeader](r)
	switch {
	case err != nil:
		return err
	case header.Error != "":
		return errors.New(header.Error)
	case !header.Slots.Valid() || len(header.Slots.Without(b.missing())) > 0:
		return errors.New("its leader offers slots that were not asked for")
	}
	for _, run := range header.Slots {
		for slot := run[0]; slot <= run[1]; slot++ {
			if err := b.receiveSlot(r); err != nil {
				return err
			}
			b.covered.Add(slots.Range{slot, slot})
		}
	}
	return nil
}

// receiveSlot adds a whole slot to the file, or nothing, or else returns a spoiledError.
func (b *backup) receiveSlot(r io.Reader) error {
	b.held.Reset()
	for begun := false; ; {
		var length uint32
		err := binary.Read(r, binary.LittleEndian, &length)
		if err == nil {
			_, err = io.CopyN(&b.held, r, int64(length))
		}
		if err != nil && begun {
			return spoiledError{fmt.Errorf("a leader was lost in the middle of a large slot: %w", err)}
		} else if err != nil {
			return err
		}
		if length == 0 || b.held.Len() > maxHeldBytes {
			begun = true
			if _, err := b.held.WriteTo(b.file); err != nil {
				return spoiledError{err}
			}
		}
		if length == 0 {
			return nil
		}
	}
}

// withSection passes to use a clone of a shard that this node leads, and the wanted slots that it owns.
func (c *Cluster) withSection(request sectionRequest, use func(keys *keyspace.Keyspace, owned slots.Ranges, now int64) error) error {
	route := c.Layout().Route(request.Shard)
	if route == nil || route.Local == nil {
		return group.ErrNotLeader
	}
	if !c.sections.TryAcquire(1) {
		return errTooManySections
	}
	defer c.sections.Release(1)
	state, now := route.Local.Clone()
	if state == nil {
		return group.ErrNotLeader
	}
	return use(state.Keys(), request.Slots.Without(request.Slots.Without(state.Owned())), now)
}

func (c *Cluster) serveSection(conn *socket.Conn) {
	request, err := peer.ReadMessage[sectionRequest](socket.StallGuard{Conn: conn, Patience: sectionSilence})
	if err != nil || !request.Slots.Valid() {
		return
	}
	out := bufio.NewWriterSize(socket.StallGuard{Conn: conn, Patience: sectionStall}, socket.ChunkBytes)
	err = c.withSection(request, func(keys *keyspace.Keyspace, owned slots.Ranges, now int64) error {
		_ = peer.WriteMessage(out, sectionHeader{Slots: owned}) // The buffer keeps its first error.
		for _, run := range owned {
			for slot := run[0]; slot <= run[1]; slot++ {
				if _, err := dump.WriteKeys(chunker{out}, keys, slots.Ranges{{slot, slot}}, now); err != nil {
					return err
				}
				_, _ = chunker{out}.Write(nil)
			}
		}
		return nil
	})
	if err != nil {
		_ = peer.WriteMessage(out, sectionHeader{Error: err.Error()})
	}
	_ = out.Flush() // The other node notices what is missing.
}

// A chunker makes a chunk of each write.
type chunker struct{ *bufio.Writer }

func (c chunker) Write(b []byte) (int, error) {
	if len(b) > c.Available() {
		defer failpoint.Reach("backup")
	}
	_, _ = c.Writer.Write(binary.LittleEndian.AppendUint32(c.AvailableBuffer(), uint32(len(b))))
	return c.Writer.Write(b)
}
