package load

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// A Pattern is a way to choose keys.
type Pattern int

// The patterns.
const (
	Uniform    Pattern = iota
	Sequential         // Each client goes round a part of the keys, which is its own if there are enough.
	Zipf               // The nth key of a master is chosen about 1/n as often as its first.
)

// zipfExponent is as near to 1 as makes no difference. The standard library wants more than 1.
const zipfExponent = 1.001

// A worker is one client of a load.
type worker struct {
	// send returns the last of a request's replies.
	send        func(request []byte, replies int) ([]byte, error)
	share       int
	pipeline    int
	cycle       []template
	independent bool
	trailer     template
	nextKey     func() uint32
	members     uint32
	random      *rand.Rand

	turn    int // The place in cycle of the next op.
	draw    draw
	request []byte

	ops      int64
	rate     float64       // In a closed loop. It is zero until the measurement ends.
	finished time.Duration // In an open loop, when the last measured answer came.
	micros   *hdrhistogram.Histogram
}

// newWorkers leaves it to the caller to give each its way to send.
func (l Load) newWorkers(keys Keys) ([]*worker, error) {
	if l.Clients < 1 || l.Pipeline < 1 || len(l.Cycle) == 0 || len(keys.shares) == 0 {
		return nil, errors.New("load: a run needs a client, a pipeline, an op and a key")
	}
	var cycle []template
	for _, op := range l.Cycle {
		cycle = append(cycle, compile(op))
	}
	workers, shares := make([]*worker, l.Clients), len(keys.shares)
	for i := range workers {
		w := &worker{
			share: i % shares, pipeline: l.Pipeline, cycle: cycle, independent: l.Independent, trailer: compile(l.Trailer),
			members: uint32(max(l.Members, 1)), draw: draw{prefix: keys.prefix}, micros: newHistogram(),
			// A fixed seed would repeat the last run's writes, which would then change nothing.
			random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		}
		w.nextKey = l.Pattern.chooser(keys.shares[w.share].numbers, w.random, i/shares, (l.Clients+shares-1)/shares)
		workers[i] = w
	}
	return workers, nil
}

// chooser returns the source of keys for the nth of so many clients.
func (p Pattern) chooser(keys []uint32, random *rand.Rand, nth, clients int) func() uint32 {
	switch p {
	case Sequential:
		first := nth * len(keys) / clients
		own := keys[first:max(first+1, (nth+1)*len(keys)/clients)]
		at := random.IntN(len(own))
		return func() uint32 { at++; return own[at%len(own)] }
	case Zipf:
		zipf := rand.NewZipf(random, zipfExponent, 1, uint64(len(keys)-1))
		return func() uint32 { return keys[zipf.Uint64()] }
	default:
		return func() uint32 { return keys[random.IntN(len(keys))] }
	}
}

// closedLoop measures up to the worker's first answer after the round's end.
func (w *worker) closedLoop(r *round) error {
	for r.stopped.Err() == nil && (r.measuring.Load() > 0 || w.turn != 0) {
		replies := w.encode()
		sent := time.Since(r.start)
		if err := w.exchange(replies); err != nil {
			return err
		}
		r.lanes[w.share].answers.Add(1)
		if w.rate > 0 {
			continue
		}
		answered := time.Since(r.start)
		if err := w.micros.RecordValue((answered - sent).Microseconds()); err != nil {
			return err
		}
		if !r.measures(answered) {
			w.rate = float64(w.ops) / answered.Seconds()
			r.measuring.Add(-1)
		}
	}
	return nil
}

// exchange sends what encode has made.
func (w *worker) exchange(replies int) (err error) {
	w.draw.reply, err = w.send(w.request, replies)
	w.ops += int64(w.pipeline)
	return err
}

// encode puts the next pipeline in w.request, and returns the number of replies that it will get.
func (w *worker) encode() (replies int) {
	w.request = w.request[:0]
	for range w.pipeline {
		if w.turn == 0 || w.independent {
			w.draw.key, w.draw.member, w.draw.random = w.nextKey(), w.random.Uint32N(w.members), w.random.Uint64()
		}
		op := &w.cycle[w.turn]
		w.request = op.append(w.request, &w.draw)
		replies += op.commands
		w.turn = (w.turn + 1) % len(w.cycle)
	}
	w.request = w.trailer.append(w.request, &w.draw)
	return replies + w.trailer.commands
}
