package admin

import (
	"errors"
	"io"
	"strings"
	"time"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

const (
	errSaving    resp.Error = "ERR Background save already in progress"
	errRewriting resp.Error = "ERR Background append only file rewriting already in progress"
)

// The causes with which SHUTDOWN stops a node, which then hands nothing over, or takes no snapshots.
var (
	ErrStopNow     = errors.New("told to stop at once")
	ErrStopUnsaved = errors.New("told to stop without saving")
)

func init() {
	register(map[string]handler{
		"save":         (*Admin).save,
		"bgsave":       (*Admin).bgsave,
		"bgrewriteaof": (*Admin).bgrewriteaof,
		"lastsave":     (*Admin).lastsave,
		"debug":        (*Admin).debug,
	})
}

// Backup writes the whole cluster to dst as an RDB file, or only its functions.
func (a *Admin) Backup(dst io.Writer, onlyFunctions bool) error {
	return a.cluster.Backup(a.ctx, dst, onlyFunctions)
}

func (a *Admin) save(out *resp.Writer, _ [][]byte) error {
	if err := a.cluster.SaveAll(); err != nil {
		return failedTo("save", err)
	}
	out.OK()
	return nil
}

func failedTo(verb string, err error) error {
	return resp.Error("ERR cannot " + verb + ": " + strings.ReplaceAll(err.Error(), "\n", "; "))
}

func (a *Admin) bgsave(out *resp.Writer, args [][]byte) error {
	switch {
	case len(args) > 2 || (len(args) == 2 && !spec.Is(args[1], "schedule")):
		return resp.ErrSyntax
	case !a.cluster.Schedule(cluster.Save):
		return errSaving
	case len(args) == 2 && a.cluster.Saves().Records[cluster.Rewrite].Busy():
		out.Status("Background saving scheduled")
	default:
		out.Status("Background saving started")
	}
	return nil
}

func (a *Admin) bgrewriteaof(out *resp.Writer, _ [][]byte) error {
	switch {
	case !a.cluster.Schedule(cluster.Rewrite):
		return errRewriting
	case a.cluster.Saves().Records[cluster.Save].Busy():
		out.Status("Background append only file rewriting scheduled")
	default:
		out.Status("Background append only file rewriting started")
	}
	return nil
}

func (a *Admin) lastsave(out *resp.Writer, _ [][]byte) error {
	out.Int64(a.cluster.Saves().Last.Unix())
	return nil
}

func (a *Admin) debug(out *resp.Writer, args [][]byte) error {
	if !spec.Is(args[1], "reload") {
		return resp.Error("ERR DEBUG " + spec.Quote(args[1], maxQuotedBytes) + " is not supported. Flotilla has only DEBUG RELOAD")
	} else if len(args) > 2 {
		return resp.Error("ERR DEBUG RELOAD takes no options in Flotilla")
	}
	if err := a.cluster.Reload(a.ctx); err != nil {
		return failedTo("reload", err)
	}
	out.OK()
	return nil
}

// Shutdown starts to stop the node, or returns the reply that says why not.
func (a *Admin) Shutdown(args [][]byte) error {
	given := map[string]bool{}
	for _, arg := range args[1:] {
		switch option := strings.ToLower(string(arg)); option {
		case "save", "nosave", "now", "force", "abort":
			given[option] = true
		default:
			return resp.ErrSyntax
		}
	}
	switch {
	case given["save"] && given["nosave"], given["abort"] && len(given) > 1:
		return resp.ErrSyntax
	case given["abort"]:
		return resp.Error("ERR No shutdown in progress.")
	case given["save"], len(a.cluster.Settings().SavePoints) > 0 && !given["nosave"]:
		if err := a.cluster.SaveAll(); err != nil && !given["force"] {
			return failedTo("save before shutting down", err)
		}
	}
	switch {
	case given["now"]:
		a.Stop(errors.Join(ErrStopNow, ErrStopUnsaved))
	case given["nosave"]:
		a.Stop(ErrStopUnsaved)
	default:
		a.Stop(nil)
	}
	return nil
}

func (a *Admin) persistenceInfo(f *fields) {
	saves := a.cluster.Saves()
	save, rewrite := saves.Records[cluster.Save], saves.Records[cluster.Rewrite]
	f.number("loading", 0) // A node that is loading answers nothing but that.
	f.number("async_loading", 0)
	f.number("rdb_changes_since_last_save", a.cluster.Unsaved())
	f.number("rdb_last_save_time", saves.Last.Unix())
	f.record(save, "rdb_bgsave_in_progress", "rdb_last_bgsave_status", "rdb_last_bgsave_time_sec", "rdb_current_bgsave_time_sec")
	f.number("rdb_saves", save.Count)
	f.number("aof_enabled", 1)
	f.record(rewrite, "aof_rewrite_in_progress", "aof_last_bgrewrite_status", "aof_last_rewrite_time_sec", "aof_current_rewrite_time_sec")
	f.number("aof_rewrite_scheduled", oneIf(rewrite.Scheduled))
	f.number("aof_rewrites", rewrite.Count)
	f.number("aof_rewrites_consecutive_failures", rewrite.Failures)
	f.text("aof_last_write_status", "ok") // A node exits after a write that failed.
	f.number("aof_current_size", a.cluster.SnapshotBytes()+a.cluster.LogBytes())
	f.number("aof_base_size", a.cluster.SnapshotBytes())
	f.number("log_bytes", a.cluster.LogBytes())
	f.number("snapshot_index", int64(a.cluster.SnapshotIndex()))
}

// record writes the fields that saves and rewrites both have, under the names given.
func (f *fields) record(r cluster.SaveRecord, busy, status, last, current string) {
	seconds := func(name string, known bool, d time.Duration) {
		if !known {
			d = -time.Second
		}
		f.number(name, int64(d/time.Second))
	}
	f.number(busy, oneIf(r.Busy()))
	f.text(status, []string{"ok", "err"}[oneIf(r.Failures > 0)])
	seconds(last, r.Took > 0, r.Took)
	seconds(current, !r.Started.IsZero(), time.Since(r.Started))
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
