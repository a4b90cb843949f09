package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	maxChangeBytes = 1 << 20
	changeTimeout  = 8 * time.Second
	checkTimeout   = time.Hour
)

func init() {
	register(map[string]handler{
		"flotilla|status": (*Admin).status,
		"flotilla|change": (*Admin).change,
		"flotilla|check":  (*Admin).check,
	})
}

func (a *Admin) status(out *resp.Writer, _ [][]byte) error {
	return writeJSON(out, a.cluster.Status(a.ctx))
}

func (a *Admin) change(out *resp.Writer, args [][]byte) error {
	if len(args[2]) > maxChangeBytes {
		return resp.Error("ERR a change is limited to 1 MiB")
	}
	var change api.Change
	decoder := json.NewDecoder(bytes.NewReader(args[2]))
	decoder.DisallowUnknownFields() // A misspelt dry_run must not start a job.
	if err := decoder.Decode(&change); err != nil {
		return resp.Error("ERR the change is not valid: " + err.Error())
	}
	plan, err := a.makeChange(change)
	if err != nil {
		return err
	}
	return writeJSON(out, plan)
}

// makeChange returns errors as replies.
func (a *Admin) makeChange(change api.Change) (api.Plan, error) {
	ctx, cancel := context.WithTimeout(a.ctx, changeTimeout)
	defer cancel()
	plan, err := a.cluster.Change(ctx, change)
	if errors.Is(err, cluster.ErrChangeUnknown) {
		return plan, resp.Error("UNCERTAIN " + err.Error())
	} else if err != nil {
		return plan, resp.Error("ERR " + err.Error())
	}
	return plan, nil
}

func (a *Admin) check(out *resp.Writer, _ [][]byte) error {
	ctx, cancel := context.WithTimeout(a.ctx, checkTimeout)
	defer cancel()
	return writeJSON(out, a.cluster.Check(ctx))
}

func writeJSON[T any](out *resp.Writer, v T) error {
	encoded, err := json.Marshal(v)
	if err != nil {
		return resp.Error("ERR " + err.Error())
	}
	out.Bulk(encoded)
	return nil
}
