package importer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// unfetched is the offset of a key that is to be fetched at the end of the round.
const unfetched = math.MaxInt64

// isAhead reports whether a key has, or will have, a value from after the current command.
func (m *mirror) isAhead(at location) bool { return m.ahead[at] >= m.offset }

func (m *mirror) want(keys []location) {
	for _, at := range keys {
		if !m.isAhead(at) {
			m.ahead[at] = unfetched
		}
	}
}

// question sends commands to the master, and returns the reply to the last. It outlasts a failover.
func (m *mirror) question(ctx context.Context, commands ...[][]byte) (resp.Value, error) {
	for started := time.Now(); ; {
		reply, err := m.exchange(ctx, commands)
		if code := codeOf(err); err == nil || code != "" {
			return reply, err
		}
		m.hangUp()
		if time.Since(started) > patience {
			return reply, fmt.Errorf("%w: asking the source: %w", errCopyAgain, err)
		}
		if err := pause(ctx, watchInterval); err != nil {
			return reply, err
		}
	}
}

func (m *mirror) hangUp() {
	if m.reader != nil {
		m.reader.close()
		m.reader = nil
	}
}

func (m *mirror) exchange(ctx context.Context, commands [][][]byte) (reply resp.Value, err error) {
	if m.reader == nil {
		if m.reader, err = m.source.dial(ctx, m.source.addrOf(m.share)); err != nil {
			return reply, err
		}
	}
	var request []byte
	for _, args := range commands {
		request = resp.AppendCommand(request, args)
	}
	if _, err := m.reader.socket.Write(request); err != nil {
		return reply, err
	}
	var refusal error
	for range commands {
		if reply, err = m.reader.receive(); err != nil {
			return reply, err
		}
		if refusal == nil {
			refusal = errorIn(reply)
		}
	}
	return reply, refusal
}

// askKeys returns the keys of a command that only the master knows.
func (m *mirror) askKeys(ctx context.Context, args [][]byte) (keys []location, err error) {
	reply, err := m.question(ctx, append(resp.Args("COMMAND", "GETKEYS"), args...))
	if err != nil {
		return nil, fmt.Errorf("the source ran %.40s, which cannot be followed: %w", args[0], err)
	}
	for _, key := range reply.Items {
		keys = append(keys, location{m.db, string(key.Text)})
	}
	return keys, nil
}

// fetch queues the steps that give a key the value that the master has now. The same transaction
// says what offset that is at.
func (m *mirror) fetch(ctx context.Context, at location) error {
	expiry := "PTTL"
	if m.source.exactTTLs {
		expiry = "PEXPIRETIME"
	}
	reply, err := m.question(ctx, resp.Args("SELECT", strconv.Itoa(int(at.db))),
		resp.Args("MULTI"), resp.Args("DUMP", at.key), resp.Args(expiry, at.key), resp.Args("TIME"), resp.Args("INFO", "replication"), resp.Args("EXEC"))
	if err == nil && (len(reply.Items) != 4 || len(reply.Items[2].Items) != 2 || reply.Items[0].Type != '$') {
		err = fmt.Errorf("the reply is %.200q", reply.Raw)
	}
	if code := codeOf(err); code == "ASK" || code != "" && passing(err) {
		err = errors.Join(errCopyAgain, err)
	}
	if err != nil {
		return fmt.Errorf("fetching %s from the source: %w", at, err)
	}
	payload, expireAt, clock, state := reply.Items[0], max(reply.Items[1].Int(), 0), reply.Items[2].Items, parseInfo(reply.Items[3].Text)
	if !m.source.exactTTLs && reply.Items[1].Int() >= 0 {
		expireAt += clock[0].Int()*1000 + clock[1].Int()/1000
	}
	m.ahead[at] = state.number("master_repl_offset")
	if !m.noteFetch(state["master_replid"], m.ahead[at]) || m.ahead[at] < m.offset {
		return fmt.Errorf("%w: the source changed its master while a key was being fetched", errCopyAgain)
	}
	send := m.sender(ctx, at.db, []byte(at.key))
	if payload.Null {
		return send(resp.Args("DEL", at.key))
	}
	return loadPayload(&m.loader, []byte(at.key), payload.Text, expireAt, send)
}
