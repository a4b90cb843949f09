package importer

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
)

// This file has what the commands of an AOF and of a replication stream both need.

func nameOf(args [][]byte) string { return strings.ToLower(string(args[0])) }

// changesNothing reports whether a command that Redis has logged leaves the data as it is.
func changesNothing(name string) bool {
	return slices.Contains([]string{"ping", "replconf", "publish", "spublish", "script", "multi", "exec"}, name)
}

func parseDB(arg []byte) (uint8, error) {
	db, ok := resp.ParseInt(arg)
	if !ok || db < 0 || db >= keyspace.Databases {
		return 0, fmt.Errorf("database %.20s is used, and Flotilla has only 0 to %d", arg, keyspace.Databases-1)
	}
	return uint8(db), nil
}

// A timeUnit says how a command gives a deadline.
type timeUnit struct {
	ms       int64
	relative bool
}

var timeUnits = map[string]timeUnit{
	"ex": {1000, true}, "px": {1, true}, "exat": {1000, false}, "pxat": {1, false},
	"setex": {1000, true}, "psetex": {1, true},
	"expire": {1000, true}, "pexpire": {1, true}, "expireat": {1000, false}, "pexpireat": {1, false},
	"hexpire": {1000, true}, "hpexpire": {1, true}, "hexpireat": {1000, false}, "hpexpireat": {1, false},
}

func (u timeUnit) held(arg []byte, now int64, hold dump.Hold) []byte {
	n, _ := resp.ParseInt(arg)
	if n *= u.ms; u.relative {
		n += now
	}
	return digits(hold.Apply(max(n, 1)))
}

// holdDeadline rewrites a command of the right arity so that any deadline that it sets is held.
// Redis 7 logs deadlines; the TTLs of earlier releases count from now, as on their own replicas.
func holdDeadline(name string, args [][]byte, now int64) [][]byte {
	unit, timed := timeUnits[name]
	switch {
	case name == "set":
		for i := 3; i+1 < len(args); i++ {
			if spec.Is(args[i], "ifeq") || spec.Is(args[i], "ifne") {
				i++
			} else if unit, timed := timeUnits[nameOf(args[i:])]; timed {
				args[i], args[i+1] = []byte("PXAT"), unit.held(args[i+1], now, dump.KeyHold)
				break
			}
		}
	case !timed:
	case strings.HasSuffix(name, "setex"):
		return [][]byte{[]byte("SET"), args[1], args[3], []byte("PXAT"), unit.held(args[2], now, dump.KeyHold)}
	case name[0] == 'h':
		args[0], args[2] = []byte("HPEXPIREAT"), unit.held(args[2], now, dump.FieldHold)
	default:
		args[0], args[2] = []byte("PEXPIREAT"), unit.held(args[2], now, dump.KeyHold)
	}
	return args
}

// restoreHeld passes send the commands that do what a RESTORE did, but with its deadlines held.
func restoreHeld(loader *dump.Loader, args [][]byte, now int64, send func([][]byte) error) error {
	expireAt, _ := resp.ParseInt(args[2])
	if expireAt != 0 && !slices.ContainsFunc(args[4:], func(arg []byte) bool { return spec.Is(arg, "absttl") }) {
		expireAt += now
	}
	return loadPayload(loader, args[1], args[3], expireAt, send)
}

// loadPayload passes send the commands that put what DUMP gave under key. It reads the payload
// as a file of one key, so that one of any size is cut into pieces.
func loadPayload(loader *dump.Loader, key, payload []byte, expireAt int64, send func([][]byte) error) error {
	const footerBytes, valkeyVersion, trailer = 10, 80, "\xff\x00\x00\x00\x00\x00\x00\x00\x00"
	if _, err := rdb.ParsePayload(payload); err != nil || len(payload) <= footerBytes {
		return fmt.Errorf("the payload of key %.200q is damaged, or of an unknown version", key)
	}
	end := len(payload) - footerBytes
	version := binary.LittleEndian.Uint16(payload[end:])
	head := fmt.Appendf(nil, "REDIS%04d", version)
	if version == valkeyVersion {
		head = fmt.Appendf(nil, "VALKEY%03d", version)
	}
	head = append(head, payload[0], 0) // The type, and an empty name.
	file := io.MultiReader(bytes.NewReader(head), bytes.NewReader(payload[1:end]), strings.NewReader(trailer))
	_, err := eachRecord(bufio.NewReader(file), func(r *rdb.Reader, record *rdb.Record) error {
		record.Name, record.ExpireAt = key, expireAt
		return loader.Commands(r, record, send)
	})
	if err != nil {
		return fmt.Errorf("key %.200q: %w", key, err)
	}
	return nil
}

// apply does what a FUNCTION command did.
func (l libraries) apply(args [][]byte) error {
	last := args[len(args)-1]
	switch verb := nameOf(args[min(1, len(args)-1):]); {
	case verb == "load":
		l[libraryName(string(last))] = string(last)
	case verb == "delete":
		delete(l, string(last))
	case verb == "flush":
		clear(l)
	case verb == "restore" && len(args) > 2:
		sources, err := rdb.ParseFunctionPayload(args[2], rdb.MaxStringBytes)
		if spec.Is(last, "flush") {
			clear(l)
		}
		for _, source := range sources {
			l[libraryName(string(source))] = string(source)
		}
		return err
	default:
		return fmt.Errorf("FUNCTION %.20s is not known", verb)
	}
	return nil
}
