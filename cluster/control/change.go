package control

import (
	"errors"
	"time"

	"github.com/flotilla-kv/flotilla/client/api"
)

// Submit returns the plan for an operator's change, and what the control group's leader should
// do at once to start it, or why it is refused. It is a pure function.
func Submit(_ *State, _ *Observed, _ api.Change, _ time.Time) (api.Plan, Plan, error) {
	return api.Plan{}, Plan{}, errors.New("the change is not one that this release knows")
}
