package cluster

import (
	"context"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/slots"
)

// A Survey is the cluster's status, with the detail that the page draws.
type Survey struct {
	Status api.Status        `json:"status"`
	Copies map[uint32][]Copy `json:"copies"` // By shard.
	Moves  []Move            `json:"moves"`
}

// A Copy is a replica of a shard, as its leader sees it.
type Copy struct {
	Addr  string `json:"addr"`
	State string `json:"state"` // One of current, behind, joining, leaving and down.
	Lag   uint64 `json:"lag"`   // In log entries.
}

// A Move is slots that are on their way from one shard to another.
type Move struct {
	From  uint32       `json:"from"`
	To    uint32       `json:"to"`
	Slots slots.Ranges `json:"slots"`
}

// Survey is Status with more detail, from the same round of calls.
func (c *Cluster) Survey(ctx context.Context) Survey {
	layout := c.Layout()
	state := layout.State
	observed := c.observe(ctx, state)
	survey := Survey{Status: c.sumUp(layout, observed), Copies: map[uint32][]Copy{}, Moves: []Move{}}
	for _, route := range layout.Routes {
		leader, _ := observed.LeaderOf(&route.Group)
		for _, r := range route.Replicas {
			seat, seated := leader.Seat(r.Member)
			entry := Copy{Addr: c.AddrOf(state.Node(r.Node)), State: "current"}
			if seated {
				entry.Lag = seat.Lag(leader.Applied)
			}
			switch {
			case !observed.Up(r.Node):
				entry.State = "down"
			case r.Joining:
				entry.State = "joining"
			case r.Role == control.Leaving:
				entry.State = "leaving"
			case seated && !seat.CaughtUp:
				entry.State = "behind"
			}
			survey.Copies[route.ID] = append(survey.Copies[route.ID], entry)
		}
	}
	for _, move := range state.RunningMoves() {
		survey.Moves = append(survey.Moves, Move{move.From, move.To, move.Slots})
	}
	return survey
}
