package importer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/slots"
)

// A target is the Flotilla cluster, as it was when the import began.
type target struct {
	Endpoint
	status api.Status
}

func openTarget(ctx context.Context, e Endpoint) (*target, error) {
	reply, err := e.ask(ctx, e.Addr, "FLOTILLA", "STATUS")
	if err != nil {
		return nil, err
	}
	t := &target{Endpoint: e}
	return t, json.Unmarshal(reply.Text, &t.status)
}

func (t *target) addrs() []string {
	addrs := []string{t.Addr}
	for _, n := range t.status.Nodes {
		if n.Addr != t.Addr {
			addrs = append(addrs, n.Addr)
		}
	}
	return addrs
}

// do runs a command that any node takes, and that is safe to repeat.
func (t *target) do(ctx context.Context, args ...string) (reply resp.Value, err error) {
	addrs := t.addrs()
	for i, started := 0, time.Now(); ; i++ {
		reply, err = t.ask(ctx, addrs[i%len(addrs)], args...)
		if !passing(err) || time.Since(started) > patience || pause(ctx, retryPause) != nil {
			return reply, err
		}
	}
}

func (t *target) currentStatus(ctx context.Context) (status api.Status, err error) {
	reply, err := t.do(ctx, "FLOTILLA", "STATUS")
	if err == nil {
		err = json.Unmarshal(reply.Text, &status)
	}
	return status, err
}

// sameLeaders reports whether every shard has had one leader from one status to the next.
func sameLeaders(before, after []api.Shard) bool {
	return slices.EqualFunc(before, after, func(a, b api.Shard) bool { return a.Leader != "" && a.Leader == b.Leader && a.Term == b.Term })
}

// empty reports whether the cluster has no keys.
func (t *target) empty(ctx context.Context) (bool, error) {
	for _, n := range t.status.Nodes {
		if !n.Up {
			continue
		}
		if databases, err := t.info(ctx, n.Addr, "keyspace"); err != nil || len(databases) > 0 {
			return false, err
		}
	}
	// A shard between leaders is in no node's INFO.
	return !slices.ContainsFunc(t.status.Shards, func(s api.Shard) bool { return s.Leader == "" }), nil
}

// surelyEmpty is empty for a caller that would delete keys. It brings the status up to date, and
// asks again until no shard has been between leaders meanwhile.
func (t *target) surelyEmpty(ctx context.Context) (bool, error) {
	for started := time.Now(); time.Since(started) < patience; {
		empty, failure := t.empty(ctx)
		if failure != nil && !passing(failure) {
			return false, failure
		}
		before := t.status.Shards
		var err error
		if t.status, err = t.currentStatus(ctx); err != nil || (failure == nil && sameLeaders(before, t.status.Shards)) {
			return empty, err
		}
		if err := pause(ctx, retryPause); err != nil {
			return false, err
		}
	}
	return false, fmt.Errorf("some shard of the cluster has had no steady leader for %v", patience)
}

// checkRoom refuses growth, in bytes for each slot, that would take a node past the part of its
// maxmemory that is for data.
func (t *target) checkRoom(ctx context.Context, growth *[slots.Count]int64, wiping bool) error {
	needs := map[string]int64{}
	for _, shard := range t.status.Shards {
		var bytes int64
		for slot := range eachSlot(shard.Slots) {
			bytes += growth[slot]
		}
		for _, addr := range shard.Replicas {
			needs[addr] += bytes
		}
	}
	for _, n := range t.status.Nodes {
		if !n.Up || needs[n.Addr] <= 0 {
			continue
		}
		memory, err := t.info(ctx, n.Addr, "memory")
		if err != nil {
			return err
		}
		limit, used := memory.number("maxmemory_dataset"), memory.number("used_memory_dataset")
		if wiping {
			used = 0
		}
		if limit > 0 && used+needs[n.Addr] > limit {
			return fmt.Errorf("the data will not fit in memory: node %s would need about %s more, and uses %s of the %s that its maxmemory of %s leaves for data",
				n.Addr, size(needs[n.Addr]), size(used), size(limit), size(memory.number("maxmemory")))
		}
	}
	return nil
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// libraries are the sources of function libraries, by name.
type libraries map[string]string

func libraryName(source string) string {
	shebang, _, _ := strings.Cut(source, "\n")
	for _, word := range strings.Fields(shebang) {
		if name, ok := strings.CutPrefix(word, "name="); ok {
			return strings.Trim(name, `"'`)
		}
	}
	return ""
}

func (t *target) libraries(ctx context.Context) (libraries, error) {
	reply, err := t.do(ctx, "FUNCTION", "LIST", "WITHCODE")
	found := libraries{}
	for _, library := range reply.Items {
		for i := 0; i+1 < len(library.Items); i += 2 {
			if source := string(library.Items[i+1].Text); string(library.Items[i].Text) == "library_code" {
				found[libraryName(source)] = source
			}
		}
	}
	return found, err
}

// changeLibraries deletes and loads what it takes to get from one set of libraries to another.
func (t *target) changeLibraries(ctx context.Context, from, to libraries) error {
	for name := range from {
		if to[name] != "" {
			continue
		}
		if _, err := t.do(ctx, "FUNCTION", "DELETE", name); err != nil && !strings.Contains(err.Error(), "Library not found") {
			return fmt.Errorf("deleting library %q: %w", name, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(to)) {
		if from[name] == to[name] {
			continue
		}
		if _, err := t.do(ctx, "FUNCTION", "LOAD", "REPLACE", to[name]); err != nil {
			return fmt.Errorf("loading library %q: %w", name, err)
		}
	}
	return nil
}

// configure restores settings and users. It keeps to one connection, as they may change who can
// open another, and so changes the importing user last.
func (t *target) configure(ctx context.Context, settings map[string]string, users []string) error {
	if len(settings)+len(users) == 0 {
		return nil
	}
	c, err := t.dialAny(ctx, t.addrs())
	if err != nil {
		return err
	}
	defer c.close()
	var failures []error
	run := func(what string, args ...string) {
		if _, err := c.do(args...); err != nil {
			failures = append(failures, fmt.Errorf("restoring %s: %w", what, err))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		run("the setting "+name, "CONFIG", "SET", name, settings[name])
	}
	for _, own := range []bool{false, true} {
		for _, line := range users {
			rules := strings.Fields(line)
			if len(rules) > 0 && own == (rules[0] == t.User || t.User == "" && rules[0] == "default") {
				run("the user "+rules[0], append([]string{"ACL", "SETUSER", rules[0], "reset"}, rules[1:]...)...)
			}
		}
	}
	return errors.Join(failures...)
}

func (e Endpoint) dialAny(ctx context.Context, addrs []string) (c *conn, err error) {
	for _, addr := range addrs {
		if c, err = e.dial(ctx, addr); err == nil {
			break
		}
	}
	return c, err
}
