package group

import (
	"maps"
	"math"
	"sync"
	"time"
)

// roomLifetime is how long a voter that has gone quiet is still heeded.
const roomLifetime = 3 * time.Second

// rooms holds what the other voters have said of their Config.Room, in answer to Clocks.
type rooms struct {
	mu    sync.Mutex
	heard map[Member]heardRoom
}

type heardRoom struct {
	bytes int64
	at    time.Time
}

func (r *rooms) note(m Member, bytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.heard == nil {
		r.heard = map[Member]heardRoom{}
	}
	r.heard[m] = heardRoom{bytes, time.Now()}
}

// LeastRoom returns the least Config.Room that another voter has lately reported, or math.MaxInt64.
func (g *Group) LeastRoom() int64 {
	r, least := &g.rooms, int64(math.MaxInt64)
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.heard, func(_ Member, room heardRoom) bool { return time.Since(room.at) > roomLifetime })
	for _, room := range r.heard {
		least = min(least, room.bytes)
	}
	return least
}
