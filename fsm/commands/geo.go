package commands

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/geo"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{"geoadd": geoadd, "geopos": geopos, "geohash": geohash, "geodist": geodist})
}

// parseGeoPoint reads a longitude and a latitude.
func parseGeoPoint(args [][]byte) (p geo.Point, err error) {
	if p.Longitude, err = parseFloat(args[0]); err == nil {
		p.Latitude, err = parseFloat(args[1])
	}
	if err == nil && !p.Valid() {
		pair := strings.NewReplacer("+Inf", "inf", "Inf", "inf").Replace(fmt.Sprintf("%f,%f", p.Longitude, p.Latitude))
		err = resp.Error("ERR invalid longitude,latitude pair " + pair)
	}
	return p, err
}

// parseGeoUnit returns the meters in a unit.
func parseGeoUnit(arg []byte) (float64, error) {
	switch {
	case is(arg, "m"):
		return 1, nil
	case is(arg, "km"):
		return 1000, nil
	case is(arg, "ft"):
		return 0.3048, nil
	case is(arg, "mi"):
		return 1609.34, nil
	}
	return 0, resp.Error("ERR unsupported unit provided. please use M, KM, FT, MI")
}

// replyGeoPoint writes each coordinate with up to 17 decimals.
func replyGeoPoint(c *Ctx, p geo.Point) {
	c.Out.Array(2)
	for _, degrees := range [...]float64{p.Longitude, p.Latitude} {
		var scratch [32]byte
		text := strconv.AppendFloat(scratch[:0], degrees, 'f', 17, 64)
		c.Out.DoubleText(bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte(".")))
	}
}

// replyGeoDistance writes a distance with four decimals. Like Redis, it scales before it rounds.
func replyGeoDistance(c *Ctx, distance float64) {
	const scale = 10_000
	var scratch [32]byte
	scaled := int64(math.RoundToEven(distance * scale))
	text := strconv.AppendInt(scratch[:0], scaled/scale, 10)
	point := len(text)
	text = strconv.AppendInt(text, scale+scaled%scale, 10) // The leading 1 keeps the zeros after it.
	text[point] = '.'
	c.Out.Bulk(text)
}

func geoadd(c *Ctx, args [][]byte) error {
	var o zaddOptions
	triples := args[2:]
	for len(triples) > 0 && (is(triples[0], "nx") || is(triples[0], "xx") || is(triples[0], "ch")) {
		o.parse(triples[:1])
		triples = triples[1:]
	}
	if len(triples) == 0 || len(triples)%3 != 0 || o.nx && o.xx {
		return errSyntax
	}
	entries := make([]value.ZEntry, 0, 4)
	for ; len(triples) > 0; triples = triples[3:] {
		p, err := parseGeoPoint(triples)
		if err != nil {
			return err
		}
		entries = append(entries, value.ZEntry{Member: triples[2], Score: p.Score()})
	}
	return zaddEntries(c, args[1], entries, o)
}

func geopos(c *Ctx, args [][]byte) error {
	return replyPerMember(c, args, func(score float64, found bool) {
		if found {
			replyGeoPoint(c, geo.PointOf(score))
		} else {
			c.Out.NullArray()
		}
	})
}

func geohash(c *Ctx, args [][]byte) error {
	return replyPerMember(c, args, func(score float64, found bool) {
		if found {
			hash := geo.PointOf(score).Geohash()
			c.Out.Bulk(hash[:])
		} else {
			c.Out.Null()
		}
	})
}

func geodist(c *Ctx, args [][]byte) (err error) {
	unit := 1.0
	if len(args) == 5 {
		unit, err = parseGeoUnit(args[4])
	} else if len(args) > 5 {
		err = errSyntax
	}
	if err != nil {
		return err
	}
	z, err := readZSet(c, args[1])
	from, hasFrom := z.Score(args[2])
	to, hasTo := z.Score(args[3])
	if hasFrom && hasTo {
		replyGeoDistance(c, geo.Distance(geo.PointOf(from), geo.PointOf(to))/unit)
	} else {
		c.Out.Null()
	}
	return err
}
