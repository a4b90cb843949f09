package geo

import (
	"math"
	"slices"
)

// An Area is a circle or a rectangle around a valid point. No length is negative.
type Area struct {
	Center        Point
	Rectangle     bool
	Radius        float64 // Of a circle.
	Width, Height float64 // Of a rectangle.
	Unit          float64 // The meters in one unit of those lengths.
}

// reach returns how many meters the area stretches from its center, along each axis and at most.
func (a *Area) reach() (east, north, farthest float64) {
	if !a.Rectangle {
		radius := a.Radius * a.Unit
		return radius, radius, radius
	}
	east, north = a.Width/2, a.Height/2
	return east * a.Unit, north * a.Unit, math.Sqrt(float64(east*east)+float64(north*north)) * a.Unit
}

// Locate reports whether p is in the area, and if so how many meters from its center.
func (a *Area) Locate(p Point) (meters float64, inside bool) {
	if !a.Rectangle {
		meters = Distance(a.Center, p)
		return meters, meters <= a.Radius*a.Unit
	}
	if meridianDistance(p, a.Center) > a.Height*a.Unit/2 || Distance(p, Point{a.Center.Longitude, p.Latitude}) > a.Width*a.Unit/2 {
		return 0, false
	}
	return Distance(a.Center, p), true
}

// A ScoreRange is the scores from Min up to, but without, Max.
type ScoreRange struct{ Min, Max float64 }

// searchOrder is the steps east and north to the cell of an area's center and to its neighbors.
var searchOrder = [...][2]int{{0, 0}, {0, 1}, {0, -1}, {1, 0}, {-1, 0}, {1, 1}, {-1, 1}, {1, -1}, {-1, -1}}

// Cover returns up to nine ranges of scores in which to look for the area's points. They are
// those that Redis searches, in its order, which shows in a result that is not sorted.
func (a *Area) Cover() []ScoreRange {
	east, north, farthest := a.reach()
	home := cellAt(a.Center, levelFor(farthest, a.Center.Latitude), maxLatitude)
	var want box
	if home.level > 1 {
		if want = a.Center.surround(east, north); !home.neighborsReach(want) {
			home = cellAt(a.Center, home.level-1, maxLatitude)
		}
	}
	have := home.bounds()
	ranges := make([]ScoreRange, 0, len(searchOrder))
	for _, step := range searchOrder {
		needless := step[0] < 0 && have.west < want.west || step[0] > 0 && have.east > want.east ||
			step[1] < 0 && have.south < want.south || step[1] > 0 && have.north > want.north
		// At level 1 the neighbors on opposite sides are the same cell.
		if r := home.neighbor(step[0], step[1]).scores(); (home.level == 1 || !needless) && !slices.Contains(ranges, r) {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

// levelFor returns the level at which a cell is a few times as wide as meters.
func levelFor(meters, latitude float64) int {
	const halfEquatorMeters = 20037726.37
	if meters == 0 {
		return scoreLevel
	}
	level := -1
	for ; meters < halfEquatorMeters; meters *= 2 {
		level++
	}
	for _, narrowFrom := range [...]float64{66, 80} {
		if math.Abs(latitude) > narrowFrom {
			level--
		}
	}
	return min(max(level, 1), scoreLevel)
}

// surround returns a box that stretches so many meters from p in each direction.
func (p Point) surround(eastMeters, northMeters float64) box {
	north := northMeters / earthRadiusMeters / radiansPerDegree
	// Meridians are closest together at the edge that is nearer to a pole.
	east := eastMeters / earthRadiusMeters / cos(radians(math.Abs(p.Latitude)+north)) / radiansPerDegree
	return box{p.Longitude - east, p.Longitude + east, p.Latitude - north, p.Latitude + north}
}

func (c cell) neighborsReach(b box) bool {
	return c.neighbor(-1, 0).bounds().west <= b.west && c.neighbor(1, 0).bounds().east >= b.east &&
		c.neighbor(0, -1).bounds().south <= b.south && c.neighbor(0, 1).bounds().north >= b.north
}

func (c cell) scores() ScoreRange {
	shift := 2 * (scoreLevel - c.level)
	return ScoreRange{float64(c.bits() << shift), float64((c.bits() + 1) << shift)}
}
