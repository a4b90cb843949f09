// Package geo turns places on the earth into the scores that Redis gives them, measures
// distances, and finds the ranges of scores that cover an area.
//
// Every result is the same on every CPU. To that end a product that feeds a sum is wrapped in
// float64(), which stops the compiler from fusing the two into one differently rounded step.
package geo

import "math"

const (
	// scoreLevel is how many bits of each coordinate a score holds.
	scoreLevel = 26

	maxLongitude = 180
	// maxLatitude is where the square map of the Web Mercator projection ends.
	maxLatitude = 85.05112878

	earthRadiusMeters = 6372797.560856
	radiansPerDegree  = math.Pi / 180
)

// A Point is a place, in degrees.
type Point struct{ Longitude, Latitude float64 }

// Valid reports whether the point is on the map.
func (p Point) Valid() bool {
	return math.Abs(p.Longitude) <= maxLongitude && math.Abs(p.Latitude) <= maxLatitude
}

// Score returns the score of a valid point.
func (p Point) Score() float64 { return float64(cellAt(p, scoreLevel, maxLatitude).bits()) }

// PointOf returns the middle of the cell that a score names. Any score gives a valid point.
func PointOf(score float64) Point {
	bits := scoreBits(score)
	b := cell{x: gather(bits >> 1), y: gather(bits), level: scoreLevel}.bounds()
	return Point{min((b.west+b.east)/2, maxLongitude), min((b.south+b.north)/2, maxLatitude)}
}

// scoreBits makes a score an integer. For one that does not fit, Go leaves the result to the
// CPU, so this spells out what Redis gets on x86-64.
func scoreBits(score float64) uint64 {
	switch {
	case score >= 1<<64:
		return 0
	case score >= 0:
		return uint64(score)
	}
	return uint64(int64(max(score, math.MinInt64)))
}

// Geohash returns the standard geohash of a valid point. Its last letter is only padding.
func (p Point) Geohash() (hash [11]byte) {
	const alphabet = "0123456789bcdefghjkmnpqrstuvwxyz"
	bits := cellAt(p, scoreLevel, 90).bits()
	for i := range 10 {
		hash[i] = alphabet[bits>>(2*scoreLevel-5*(i+1))&31]
	}
	hash[10] = alphabet[0]
	return hash
}

// Distance returns the meters between two valid points, by the haversine formula.
func Distance(a, b Point) float64 {
	v := sin((radians(b.Longitude) - radians(a.Longitude)) / 2)
	if v == 0 {
		return meridianDistance(a, b)
	}
	from, to := radians(a.Latitude), radians(b.Latitude)
	u := sin((to - from) / 2)
	haversine := float64(u*u) + float64(cos(from)*cos(to)*v*v)
	return 2 * earthRadiusMeters * asin(math.Sqrt(min(haversine, 1)))
}

// meridianDistance returns how many meters one point is north or south of the other.
func meridianDistance(a, b Point) float64 {
	return earthRadiusMeters * math.Abs(radians(b.Latitude)-radians(a.Latitude))
}

func radians(degrees float64) float64 { return float64(degrees * radiansPerDegree) }

// A cell is one square of the grid that halves the map level times in each direction.
type cell struct {
	x, y  uint32
	level int
}

// A box is an area between two meridians and two parallels.
type box struct{ west, east, south, north float64 }

// cellAt returns the cell that holds p, on a map that ends at the given latitude.
func cellAt(p Point, level int, latitudeLimit float64) cell {
	index := func(degrees, limit float64) uint32 {
		return uint32((degrees + limit) / (2 * limit) * float64(int(1)<<level))
	}
	return cell{index(p.Longitude, maxLongitude), index(p.Latitude, latitudeLimit), level}
}

func (c cell) bounds() box {
	edge := func(index uint32, limit float64) float64 {
		return float64(float64(index)/float64(int(1)<<c.level)*(2*limit)) - limit
	}
	return box{edge(c.x, maxLongitude), edge(c.x+1, maxLongitude), edge(c.y, maxLatitude), edge(c.y+1, maxLatitude)}
}

// neighbor returns the cell so many steps east and north, wrapping round the map.
func (c cell) neighbor(east, north int) cell {
	step := func(index uint32, by int) uint32 {
		if by == 0 {
			return index
		}
		return uint32(int(index)+by) & (1<<c.level - 1)
	}
	return cell{step(c.x, east), step(c.y, north), c.level}
}

// bits interleaves the cell's coordinates, so that the cells within it are consecutive.
func (c cell) bits() uint64 { return spread(c.x)<<1 | spread(c.y) }

// runMasks[i] has alternate runs of 2^i bits set, starting with the lowest.
var runMasks = [...]uint64{
	0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f, 0x00ff00ff00ff00ff, 0x0000ffff0000ffff, 0x00000000ffffffff,
}

// spread moves bit i of n to bit 2i.
func spread(n uint32) uint64 {
	bits := uint64(n)
	for i := 4; i >= 0; i-- {
		bits = (bits | bits<<(1<<i)) & runMasks[i]
	}
	return bits
}

// gather undoes spread, ignoring the odd bits.
func gather(bits uint64) uint32 {
	bits &= runMasks[0]
	for i := range 5 {
		bits = (bits | bits>>(1<<i)) & runMasks[i+1]
	}
	return uint32(bits)
}
