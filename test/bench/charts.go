package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"strings"
)

// The charts have no background, and these colours stand out from both white and black.
const (
	ink    = "#777f89"
	blue   = "#3587e0"
	orange = "#d9730d"
	green  = "#2a9d68"
)

const (
	chartWidth = 900.0
	titleSpace = 48.0
	barPitch   = 20.0
)

// A canvas is an SVG picture, in pixels from its top left.
type canvas struct {
	height float64
	body   bytes.Buffer
}

func newCanvas(title string, height float64) *canvas {
	c := &canvas{height: height}
	fmt.Fprintf(&c.body, `<title>%s</title><text x="%g" y="20" font-size="15" font-weight="bold" text-anchor="middle" fill="%s">%[1]s</text>`+"\n",
		html.EscapeString(title), chartWidth/2, ink)
	return c
}

func (c *canvas) svg() []byte {
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%g" height="%g" viewBox="0 0 %[1]g %[2]g" font-family="sans-serif" font-size="12">`+
		"\n%s</svg>\n", chartWidth, c.height, &c.body)
}

// text is centred on y. Its anchor is start, middle or end.
func (c *canvas) text(x, y float64, anchor, colour, text string) {
	fmt.Fprintf(&c.body, `<text x="%.1f" y="%.1f" text-anchor="%s" fill="%s">%s</text>`+"\n", x, y+4, anchor, colour, html.EscapeString(text))
}

// line joins points, given as x and y in turn.
func (c *canvas) line(colour string, width float64, points ...float64) {
	fmt.Fprintf(&c.body, `<polyline points="%s" fill="none" stroke="%s" stroke-width="%g"/>`+"\n", strings.Trim(fmt.Sprintf("%.1f", points), "[]"), colour, width)
}

func (c *canvas) dot(x, y float64, colour string) {
	fmt.Fprintf(&c.body, `<circle cx="%.1f" cy="%.1f" r="3.5" fill="%s"/>`+"\n", x, y, colour)
}

// An axis is logarithmic, from one round number to another.
type axis struct {
	ticks    []float64
	from, to float64 // In pixels.
}

func newAxis(low, high, from, to float64) axis {
	a := axis{from: from, to: to}
	for decade := 1e-3; ; decade *= 10 {
		for _, tick := range []float64{decade, 2 * decade, 5 * decade} {
			if tick <= low {
				a.ticks = nil
			}
			if a.ticks = append(a.ticks, tick); tick >= high && len(a.ticks) > 1 {
				return a
			}
		}
	}
}

func (a axis) at(x float64) float64 {
	low, high := a.ticks[0], a.ticks[len(a.ticks)-1]
	return a.from + (a.to-a.from)*math.Log(max(x, low)/low)/math.Log(high/low)
}

// A bar runs from 1 to a median, with a whisker over the rounds.
type bar struct {
	label, caption    string
	low, median, high float64
}

// barChart returns nil for no bars.
func barChart(title string, bars []bar) *canvas {
	if len(bars) == 0 {
		return nil
	}
	const letterWidth, gap = 7.2, 14.0
	low, high, label, caption := 1.0, 1.0, 0, 0
	for _, b := range bars {
		low, high, label, caption = min(low, b.low), max(high, b.high), max(label, len(b.label)), max(caption, len(b.caption))
	}
	x := newAxis(low, high, letterWidth*float64(label)+gap, chartWidth-letterWidth*float64(caption)-2*gap)
	bottom := titleSpace + barPitch*float64(len(bars))
	c := newCanvas(title, bottom+barPitch)
	for _, tick := range x.ticks {
		c.line(ink, 0.3, x.at(tick), titleSpace, x.at(tick), bottom)
		c.text(x.at(tick), titleSpace-8, "middle", ink, figure(tick))
		c.text(x.at(tick), bottom+8, "middle", ink, figure(tick))
	}
	for i, b := range bars {
		y, colour := titleSpace+barPitch*(float64(i)+0.5), blue
		if b.median < 1 {
			colour = orange
		}
		c.text(x.from-gap, y, "end", ink, b.label)
		c.line(colour, 12, x.at(1), y, x.at(b.median), y)
		c.line(ink, 2, x.at(b.low), y, x.at(b.high), y)
		c.text(x.to+gap, y, "start", colour, b.caption)
	}
	c.line(ink, 1.5, x.at(1), titleSpace, x.at(1), bottom)
	return c
}

// curveChart returns nil for no curves.
func curveChart(title string, curves []curve) *canvas {
	if len(curves) == 0 {
		return nil
	}
	const left, right, bottom = 60.0, chartWidth - 170, 380.0
	least, most := curves[0].Points[0], point{}
	for _, curve := range curves {
		for _, p := range curve.Points {
			least.Rate, least.P99, most.Rate, most.P99 = min(least.Rate, p.Rate), min(least.P99, p.P99), max(most.Rate, p.Rate), max(most.P99, p.P99)
		}
	}
	c, x, y := newCanvas(title, bottom+30), newAxis(least.Rate, most.Rate, left, right), newAxis(least.P99, most.P99, bottom, titleSpace)
	for _, tick := range x.ticks {
		c.line(ink, 0.3, x.at(tick), titleSpace, x.at(tick), bottom)
		c.text(x.at(tick), bottom+14, "middle", ink, figure(tick))
	}
	for _, tick := range y.ticks {
		c.line(ink, 0.3, left, y.at(tick), right, y.at(tick))
		c.text(left-8, y.at(tick), "end", ink, figure(tick))
	}
	colours := []string{blue, orange, green}
	for i, curve := range curves {
		colour, legend := colours[i%len(colours)], titleSpace+barPitch*float64(i)
		var points []float64
		for _, p := range curve.Points {
			points = append(points, x.at(p.Rate), y.at(p.P99))
			c.dot(x.at(p.Rate), y.at(p.P99), colour)
		}
		c.line(colour, 2, points...)
		c.dot(right+20, legend, colour)
		c.text(right+30, legend, "start", colour, curve.Name)
	}
	return c
}
