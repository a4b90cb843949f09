package faults

import (
	"errors"
	"fmt"
	"time"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const (
	clock = "clock"

	maxSkew = 5 * time.Second
	minJump = time.Minute
	maxJump = 365 * 24 * time.Hour
	// jumpTime is how long a clock stays before it jumps again. Leaders look once a second.
	jumpTime = 1200 * time.Millisecond
)

var clockFaults = []Fault{
	{Family: clock, Name: "skew", inject: (*Stage).skew},
	{Family: clock, Name: "jump", inject: (*Stage).jump},
}

// setClock always hits the same node within an episode.
func (s *Stage) setClock(skew time.Duration) (string, error) {
	if s.wrongClock == nil {
		s.wrongClock = s.victim()
	}
	return fmt.Sprint(s.wrongClock.Addr, " by ", skew), s.wrongClock.SetClock(skew)
}

func (s *Stage) sign() time.Duration { return pick[time.Duration](s, -1, 1) }

func (s *Stage) skew() (string, error) { return s.setClock(s.sign() * s.between(maxSkew/100, maxSkew)) }

// jump sends a clock far one way, and then far the other.
func (s *Stage) jump() (string, error) {
	sign := s.sign()
	first, err := s.setClock(sign * s.between(minJump, maxJump))
	if err != nil {
		return "", err
	}
	time.Sleep(jumpTime)
	second, err := s.setClock(-sign * s.between(minJump, maxJump))
	return first + ", then " + second, err
}

// setClockRight first verifies that the wrong clock does not stop expiry.
func (s *Stage) setClockRight() error {
	if err := s.Recover(); err != nil {
		return err
	}
	client := s.Client()
	defer client.Close()
	for _, key := range s.keyInEachShard("ephemeral") {
		if err := s.awaitExpiry(client, key); err != nil {
			return fmt.Errorf("with a wrong clock on %s, %s: %w", s.wrongClock.Addr, key, err)
		}
	}
	return s.wrongClock.SetClock(0)
}

func (s *Stage) awaitExpiry(client *harness.Client, key string) error {
	if err := s.Await(func() error { return client.Try(key, []string{"SET", key, "", "PX", "50"})[0].Err }); err != nil {
		return err
	}
	return s.Await(func() error {
		r := client.Try(key, []string{"EXISTS", key})[0]
		if r.Err == nil && r.Reply.Int() != 0 {
			return errors.New("it does not expire")
		}
		return r.Err
	})
}
