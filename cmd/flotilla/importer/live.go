package importer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/slots"
)

// Copy imports a snapshot of each master of a running Redis.
func (im *Import) Copy(ctx context.Context, from Endpoint) (Summary, error) {
	if err := im.open(ctx); err != nil {
		return Summary{}, err
	}
	defer os.RemoveAll(im.dir)
	_, links, err := im.openLinks(ctx, from, func(l *link) error { l.stop(); return nil })
	if err != nil {
		return Summary{}, unchanged(err)
	}
	return im.load(ctx, snapshotsOf(links))
}

// openLinks takes a snapshot of every master, and calls then for each as it arrives.
func (im *Import) openLinks(ctx context.Context, from Endpoint, then func(*link) error) (*source, []*link, error) {
	im.report(Progress{Phase: Receiving})
	s, before, err := im.openSource(ctx, from)
	if err != nil {
		return nil, nil, err
	}
	links := make([]*link, len(before))
	var receiving errgroup.Group
	for i, share := range slices.Sorted(maps.Keys(before)) {
		receiving.Go(func() (err error) {
			if links[i], err = im.openLink(ctx, s, share); err != nil {
				return err
			}
			return then(links[i])
		})
	}
	var after layout
	if err = receiving.Wait(); err == nil {
		after, err = s.discover(ctx)
	}
	if err == nil && !after.sameShares(before) {
		err = errMoving
	}
	if err != nil {
		closeAll(links)
		return nil, nil, err
	}
	return s, links, nil
}

func closeAll(links []*link) {
	for _, l := range links {
		if l != nil {
			l.close()
		}
	}
}

func snapshotsOf(links []*link) (inputs []input) {
	for _, l := range links {
		inputs = append(inputs, l.snapshot)
	}
	return inputs
}

// Follow makes the cluster a copy of a running Redis, and keeps it so until ctx ends. It then
// applies all that the source has taken by that time. Without an error, the two are equal.
func (im *Import) Follow(ctx context.Context, from Endpoint) (Summary, error) {
	if err := im.open(ctx); err != nil {
		return Summary{}, err
	}
	defer os.RemoveAll(im.dir)
	guard := &evictionGuard{target: im.target}
	if err := im.checkFollowable(ctx, guard); err != nil {
		return Summary{}, unchanged(err)
	}

	// Until the first write, the end of ctx ends everything. From then on it asks for a drain.
	work, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	detach := context.AfterFunc(ctx, abort)
	s, links, err := im.openLinks(work, from, func(l *link) error { return l.startSpooling(work) })
	defer closeAll(links)
	if err == nil {
		survey := im.newSurvey()
		survey.wiping = true
		err = survey.run(work, snapshotsOf(links))
	}
	if err == nil { // The snapshots may have taken hours.
		err = im.checkFollowable(work, guard)
	}
	if !detach() {
		err = context.Cause(ctx)
	}
	if err != nil {
		return Summary{}, unchanged(err)
	}

	f := newFollower(im, s)
	err = f.followGuarded(work, ctx.Done(), links, guard)
	summary := Summary{Keys: f.copied.Load(), Changes: f.changes.Load(), Libraries: len(f.loaded)}
	if err != nil {
		err = fmt.Errorf("not caught up: %w\nDo not cut over. To start again, empty the cluster with FLUSHALL", err)
	}
	return summary, errors.Join(err, f.finish(work))
}

// checkFollowable refuses a cluster that evicts, and one with keys of its own, as a copy would delete them.
func (im *Import) checkFollowable(ctx context.Context, guard *evictionGuard) error {
	if err := guard.check(ctx); err != nil {
		return err
	}
	if empty, err := im.target.surelyEmpty(ctx); empty || err != nil {
		return err
	}
	p := im.target.pipeline()
	defer p.close()
	var markers int64
	count := func(reply resp.Value) error {
		markers += reply.Int()
		return errorIn(reply)
	}
	for slot := range eachSlot(slots.Split(1)) {
		marker := dump.MarkerKey(slot)
		if err := p.add(ctx, 0, marker, count, append(resp.Args("EXISTS"), marker)); err != nil {
			return err
		}
	}
	switch err := p.flush(ctx); {
	case err != nil:
		return err
	case markers == 0:
		return errors.New("--follow makes the cluster an exact copy of the source, so it must be empty, and it has keys. FLUSHALL deletes them")
	case !im.Replace:
		return errors.New("the cluster holds what another import with --follow has not finished. Pass --replace to delete all its keys and start again")
	}
	return nil
}
