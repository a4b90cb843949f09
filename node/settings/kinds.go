package settings

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	// maxSize leaves room for arithmetic on a size.
	maxSize      = math.MaxInt64 / 2
	maxTextBytes = 4096
)

// A kind ties a setting to its field. Its errors are in Redis's words.
type kind struct {
	// Type names the values in a word, and Bounds says which of them are allowed, if not all.
	Type, Bounds string
	// isList means that a line may have several words, and that repeated lines add up.
	isList bool
	// hasLines keeps the lines of a list apart.
	hasLines bool
	// set leaves the field alone if it fails.
	set func(v *Values, text string) error
	get func(v *Values) string
}

func newKind[T any](name, bounds string, field func(*Values) *T, parse func(string) (T, error), format func(T) string) kind {
	return kind{
		Type: name, Bounds: bounds,
		get: func(v *Values) string { return format(*field(v)) },
		set: func(v *Values, text string) error {
			parsed, err := parse(text)
			if err == nil {
				*field(v) = parsed
			}
			return err
		},
	}
}

func constant(only string) kind {
	return kind{
		get: func(*Values) string { return only },
		set: func(_ *Values, text string) error {
			if n, err := parseSize(text); strings.EqualFold(text, only) || (err == nil && decimal(n) == only) {
				return nil
			}
			return ErrFixed
		},
	}
}

type number interface{ ~int | ~int64 }

func decimal[N number](n N) string { return strconv.FormatInt(int64(n), 10) }

func between[N number](parse func(string) (int64, error), least, most N) func(string) (N, error) {
	return func(text string) (N, error) {
		n, err := parse(text)
		if err == nil && (n < int64(least) || n > int64(most)) {
			err = fmt.Errorf("argument must be between %d and %d inclusive", least, most)
		}
		return N(n), err
	}
}

// describeBounds leaves out an upper bound that is only the type's.
func describeBounds[N number](least, most N) string {
	switch {
	case least == most:
		return "only " + decimal(least)
	case most < math.MaxInt32:
		return decimal(least) + " to " + decimal(most)
	case least > 0:
		return "from " + decimal(least)
	}
	return ""
}

func parseInteger(text string) (int64, error) {
	n, ok := resp.ParseInt([]byte(text))
	if !ok {
		return 0, errors.New("argument couldn't be parsed into an integer")
	}
	return n, nil
}

func integer[N number](field func(*Values) *N, least, most N) kind {
	return newKind("integer", describeBounds(least, most), field, between(parseInteger, least, most), decimal)
}

var units = map[string]int64{
	"": 1, "b": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12,
	"kb": 1 << 10, "mb": 1 << 20, "gb": 1 << 30, "tb": 1 << 40,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

func parseSize(text string) (int64, error) {
	digits := strings.TrimRightFunc(text, unicode.IsLetter)
	unit := units[strings.ToLower(text[len(digits):])]
	n, err := strconv.ParseUint(digits, 10, 63)
	if err != nil || unit == 0 || int64(n) > math.MaxInt64/unit {
		return 0, errors.New("argument must be a memory value")
	}
	return int64(n) * unit, nil
}

func size[N number](field func(*Values) *N, least, most N) kind {
	return newKind("size", describeBounds(least, most), field, between(parseSize, least, most), decimal)
}

// seconds is Redis's kind of time, a bare number.
func seconds(field func(*Values) *time.Duration) kind {
	return newKind("seconds", "", field, func(text string) (time.Duration, error) {
		n, err := between[time.Duration](parseInteger, 0, math.MaxInt32)(text)
		return n * time.Second, err
	}, func(d time.Duration) string { return decimal(d / time.Second) })
}

func duration(field func(*Values) *time.Duration, least time.Duration) kind {
	return newKind("duration", "from "+least.String(), field, func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if err != nil || d < least {
			return 0, fmt.Errorf("argument must be a time such as 90s or 10m, and at least %s", least)
		}
		return d, nil
	}, time.Duration.String)
}

func text(field func(*Values) *string) kind {
	return newKind("text", "", field, func(text string) (string, error) {
		if len(text) > maxTextBytes {
			return "", fmt.Errorf("argument must be at most %d bytes long", maxTextBytes)
		}
		return text, nil
	}, func(text string) string { return text })
}

// list is for words with commas or spaces between them.
func list(field func(*Values) *[]string) kind {
	k := newKind("list", "", field, func(text string) ([]string, error) {
		return strings.Fields(strings.ReplaceAll(text, ",", " ")), nil
	}, func(words []string) string { return strings.Join(words, " ") })
	k.isList = true
	return k
}

func eventClasses(field func(*Values) *keyspace.Classes) kind {
	return newKind("letters", "", field, func(text string) (keyspace.Classes, error) {
		classes, ok := keyspace.ParseClasses(text)
		if !ok {
			return 0, resp.Error("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.")
		}
		return classes, nil
	}, keyspace.Classes.String)
}

func parseYesNo(text string) (bool, error) {
	if yes := strings.EqualFold(text, "yes"); yes || strings.EqualFold(text, "no") {
		return yes, nil
	}
	return false, errors.New("argument must be 'yes' or 'no'")
}

func yesNo(field func(*Values) *bool) kind {
	return newKind("word", "yes, no", field, parseYesNo, func(yes bool) string { return map[bool]string{true: "yes", false: "no"}[yes] })
}

// An option is one of a choice. Of those that share a value, the first is canonical.
type option[T comparable] struct {
	name     string
	value    T
	unlisted bool
}

func choice[T comparable](field func(*Values) *T, options ...option[T]) kind {
	var names []string
	for _, o := range options {
		if !o.unlisted {
			names = append(names, o.name)
		}
	}
	listed := strings.Join(names, ", ")
	return newKind("word", listed, field, func(text string) (none T, _ error) {
		for _, o := range options {
			if strings.EqualFold(text, o.name) {
				return o.value, nil
			}
		}
		return none, errors.New("argument(s) must be one of the following: " + listed)
	}, func(chosen T) string {
		for _, o := range options {
			if o.value == chosen {
				return o.name
			}
		}
		return ""
	})
}
