package commands

import (
	"cmp"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/geo"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"georadius":            metered(geoQuery{form: geoRadius, canStore: true}.run),
		"georadius_ro":         metered(geoQuery{form: geoRadius}.run),
		"georadiusbymember":    metered(geoQuery{form: geoRadiusByMember, canStore: true}.run),
		"georadiusbymember_ro": metered(geoQuery{form: geoRadiusByMember}.run),
		"geosearch":            metered(geoQuery{form: geoSearch}.run),
		"geosearchstore":       metered(geoQuery{form: geoSearch, canStore: true}.run),
	})
}

// A geoForm is one of the ways to spell a search.
type geoForm uint8

const (
	geoRadius geoForm = iota
	geoRadiusByMember
	geoSearch
)

// A geoQuery is a search for the members in an area.
type geoQuery struct {
	form     geoForm
	canStore bool

	z    *value.ZSet
	area geo.Area

	fromMember, fromPoint, byRadius bool

	direction int // 1 for nearest first, -1 for farthest first, 0 for no order.
	count     int // Zero for all.
	anyCount  bool

	withDist, withHash, withCoord bool

	store, storeDist bool
	destination      []byte
}

type geoMatch struct {
	value.ZEntry
	meters float64
}

func (q geoQuery) run(c *Ctx, args [][]byte) (err error) {
	rest := args[1:]
	if q.form == geoSearch && q.canStore {
		q.store, q.destination, rest = true, args[1], args[2:]
	}
	if q.z, err = readZSet(c, rest[0]); err != nil {
		return err
	}
	for rest, err = q.parseCircle(rest[1:]); len(rest) > 0 && err == nil; {
		rest, err = q.parseOption(rest[0], rest[1:])
	}
	if err == nil {
		err = q.check(args[0])
	}
	switch {
	case err != nil:
		return err
	case q.store:
		q.storeMatches(c, q.arrange(q.search(c)))
	default:
		q.reply(c, q.arrange(q.search(c)))
	}
	return nil
}

// The parse methods return the arguments that follow those they read.

// parseCircle reads the center and radius that GEORADIUS and its kin start with.
func (q *geoQuery) parseCircle(args [][]byte) (rest [][]byte, err error) {
	switch {
	case q.form == geoSearch:
		return args, nil
	case q.form == geoRadius:
		rest, err = q.parsePoint(args)
	case q.z.Empty():
		return args[3:], nil
	default:
		rest, err = q.parseMember(args)
	}
	if err != nil {
		return nil, err
	}
	return q.parseRadius(rest)
}

func (q *geoQuery) parsePoint(args [][]byte) (rest [][]byte, err error) {
	q.fromPoint = true
	q.area.Center, err = parseGeoPoint(args)
	return args[2:], err
}

func (q *geoQuery) parseMember(args [][]byte) (rest [][]byte, err error) {
	score, found := q.z.Score(args[0])
	if !found && !q.z.Empty() {
		return nil, resp.Error("ERR could not decode requested zset member")
	}
	q.fromMember, q.area.Center = true, geo.PointOf(score)
	return args[1:], nil
}

func (q *geoQuery) parseRadius(args [][]byte) (rest [][]byte, err error) {
	radius, ok := resp.ParseFloat(args[0])
	switch {
	case !ok:
		return nil, resp.Error("ERR need numeric radius")
	case radius < 0:
		return nil, resp.Error("ERR radius cannot be negative")
	}
	q.byRadius, q.area.Radius = true, radius
	q.area.Unit, err = parseGeoUnit(args[1])
	return args[2:], err
}

func (q *geoQuery) parseBox(args [][]byte) (rest [][]byte, err error) {
	width, widthOK := resp.ParseFloat(args[0])
	height, heightOK := resp.ParseFloat(args[1])
	switch {
	case !widthOK:
		return nil, resp.Error("ERR need numeric width")
	case !heightOK:
		return nil, resp.Error("ERR need numeric height")
	case width < 0 || height < 0:
		return nil, resp.Error("ERR height or width cannot be negative")
	}
	q.area.Rectangle, q.area.Width, q.area.Height = true, width, height
	q.area.Unit, err = parseGeoUnit(args[2])
	return args[3:], err
}

func (q *geoQuery) parseOption(name []byte, args [][]byte) (rest [][]byte, err error) {
	switch {
	case is(name, "withdist"):
		q.withDist = true
	case is(name, "withhash"):
		q.withHash = true
	case is(name, "withcoord"):
		q.withCoord = true
	case is(name, "any"):
		q.anyCount = true
	case is(name, "asc"):
		q.direction = 1
	case is(name, "desc"):
		q.direction = -1
	case is(name, "count") && len(args) > 0:
		count, err := parseInt(args[0])
		if q.count = int(count); err == nil && count <= 0 {
			err = resp.Error("ERR COUNT must be > 0")
		}
		return args[1:], err
	case q.form == geoSearch:
		return q.parseSearchOption(name, args)
	case (is(name, "store") || is(name, "storedist")) && q.canStore && len(args) > 0:
		q.store, q.storeDist, q.destination = true, is(name, "storedist"), args[0]
		return args[1:], nil
	default:
		return nil, errSyntax
	}
	return args, nil
}

// parseSearchOption reads an option that only GEOSEARCH and GEOSEARCHSTORE have.
func (q *geoQuery) parseSearchOption(name []byte, args [][]byte) (rest [][]byte, err error) {
	switch {
	case is(name, "storedist") && q.canStore:
		q.storeDist = true
		return args, nil
	case is(name, "frommember") && len(args) >= 1 && !q.fromPoint:
		return q.parseMember(args)
	case is(name, "fromlonlat") && len(args) >= 2 && !q.fromMember:
		return q.parsePoint(args)
	case is(name, "byradius") && len(args) >= 2 && !q.area.Rectangle:
		return q.parseRadius(args)
	case is(name, "bybox") && len(args) >= 3 && !q.byRadius:
		return q.parseBox(args)
	}
	return nil, errSyntax
}

// check refuses options that clash or are missing.
func (q *geoQuery) check(command []byte) error {
	const noDetails = " is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
	switch search := q.form == geoSearch; {
	case q.store && q.details() > 0 && search:
		return resp.Error("ERR GEOSEARCHSTORE" + noDetails)
	case q.store && q.details() > 0:
		return resp.Error("ERR STORE option in GEORADIUS" + noDetails)
	case search && !q.fromMember && !q.fromPoint:
		return resp.Error("ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for " + string(command))
	case search && !q.byRadius && !q.area.Rectangle:
		return resp.Error("ERR exactly one of BYRADIUS and BYBOX can be specified for " + string(command))
	case q.anyCount && q.count == 0:
		return resp.Error("ERR the ANY argument requires COUNT argument")
	}
	return nil
}

// details returns how many things the reply tells of each member besides its name.
func (q *geoQuery) details() (n int) {
	for _, with := range [...]bool{q.withDist, q.withHash, q.withCoord} {
		if with {
			n++
		}
	}
	return n
}

func (q *geoQuery) search(c *Ctx) (matches []geoMatch) {
	if q.z.Empty() {
		return nil
	}
	for _, scores := range q.area.Cover() {
		for e := range q.z.Range(q.z.CountBelow(scores.Min, false), q.z.CountBelow(scores.Max, false), false) {
			c.spend(1, probeSteps)
			meters, inside := q.area.Locate(geo.PointOf(e.Score))
			if !inside {
				continue
			}
			c.spend(1, orderSteps)
			if matches = append(matches, geoMatch{e, meters}); q.anyCount && len(matches) == q.count {
				return matches
			}
		}
	}
	return matches
}

// arrange sorts and trims the matches. Those at equal distances stay in the order found.
func (q *geoQuery) arrange(matches []geoMatch) []geoMatch {
	direction := q.direction
	if direction == 0 && q.count > 0 && !q.anyCount {
		direction = 1
	}
	if direction != 0 {
		slices.SortStableFunc(matches, func(a, b geoMatch) int { return direction * cmp.Compare(a.meters, b.meters) })
	}
	if q.count > 0 {
		return matches[:min(q.count, len(matches))]
	}
	return matches
}

func (q *geoQuery) reply(c *Ctx, matches []geoMatch) {
	details := q.details()
	c.Out.Array(len(matches))
	for _, m := range matches {
		if details > 0 {
			c.Out.Array(1 + details)
		}
		c.Out.Bulk(m.Member)
		if q.withDist {
			replyGeoDistance(c, m.meters/q.area.Unit)
		}
		if q.withHash {
			c.Out.Int64(int64(m.Score))
		}
		if q.withCoord {
			replyGeoPoint(c, geo.PointOf(m.Score))
		}
	}
}

func (q *geoQuery) storeMatches(c *Ctx, matches []geoMatch) {
	entries := make([]value.ZEntry, len(matches))
	for i, m := range matches {
		if entries[i] = m.ZEntry; q.storeDist {
			entries[i].Score = m.meters / q.area.Unit
		}
	}
	slices.SortFunc(entries, value.ZEntry.Compare)
	event := "georadiusstore"
	if q.form == geoSearch {
		event = "geosearchstore"
	}
	storeZEntries(c, q.destination, entries, event)
}
