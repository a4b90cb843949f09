package keyspace

import "strings"

// Classes is a set of the letters of Redis's notify-keyspace-events.
type Classes uint16

// The classes of events, and the two kinds of channel, in the order of classLetters.
const (
	ClassGeneric Classes = 1 << iota
	ClassString
	ClassList
	ClassSet
	ClassHash
	ClassSortedSet
	ClassExpired
	ClassEvicted
	ClassStream
	ClassModule
	ClassNew
	KeyspaceChannels
	KeyeventChannels
	ClassMiss

	classAll     = ClassNew - 1 // What the letter A stands for.
	classLetters = "g$lshzxetdnKEm"
)

// ParseClasses reads the setting's letters, and reports whether all are known.
func ParseClasses(letters string) (classes Classes, ok bool) {
	for _, letter := range letters {
		if i := strings.IndexRune(classLetters, letter); i >= 0 {
			classes |= 1 << i
		} else if letter == 'A' {
			classes |= classAll
		} else {
			return 0, false
		}
	}
	return classes, true
}

// String returns the letters in Redis's order.
func (c Classes) String() string {
	var letters []byte
	if c&classAll == classAll {
		letters, c = append(letters, 'A'), c&^classAll
	}
	for i := range len(classLetters) {
		if c&(1<<i) != 0 {
			letters = append(letters, classLetters[i])
		}
	}
	return string(letters)
}

// ClassOf returns the class of an event, or none for one that is announced to nobody.
func ClassOf(event string) Classes {
	switch event {
	case "", EventFlush:
		return 0
	case "del", "expire", "persist", "rename_from", "rename_to", "move_from", "move_to", "copy_to", "restore":
		return ClassGeneric
	case "set", "setrange", "setbit", "append", "incrby", "incrbyfloat", "pfadd":
		return ClassString
	case "rpush", "rpop", "sortstore":
		return ClassList
	case "geosearchstore", "georadiusstore":
		return ClassSortedSet
	case "expired":
		return ClassExpired
	case "evicted":
		return ClassEvicted
	case eventNew:
		return ClassNew
	case eventMiss:
		return ClassMiss
	}
	// The rest start with the letter of their type, as their commands do.
	switch event[0] {
	case 'l':
		return ClassList
	case 's':
		return ClassSet
	case 'h':
		return ClassHash
	case 'z':
		return ClassSortedSet
	case 'x':
		return ClassStream
	}
	return ClassModule
}

// EventFlush is the event of a flush, which names no key.
const EventFlush = "flushdb"

const eventNew, eventMiss = "new", "keymiss"

// A Notice is an event that is no change by itself: a key is new, a read has missed, or an
// empty database was flushed. Replicas need not agree on notices, so nothing may depend on them.
type Notice struct {
	Change
	Place int // See Tx.Events.
}

// Events counts the changes and notices so far, which gives what happens next its place among them.
func (tx *Tx) Events() int { return len(tx.Changes) + len(tx.Notices) }

// ClearEvents empties Changes and Notices, and lets go of their keys.
func (tx *Tx) ClearEvents() {
	clear(tx.Changes)
	clear(tx.Notices)
	tx.Changes, tx.Notices = tx.Changes[:0], tx.Notices[:0]
}

func (tx *Tx) notice(key []byte, event string) {
	tx.Notices = append(tx.Notices, Notice{Change{DB: tx.DB, Key: key, Event: event}, tx.Events()})
}

func (tx *Tx) noticeNew(key []byte) {
	if tx.Wanted&ClassNew != 0 {
		tx.notice(key, eventNew)
	}
}

// Read is Get where Redis looks a key up to read it, and so announces that it is absent.
func (tx *Tx) Read(key []byte) (Item, bool) {
	it, found := tx.Get(key)
	tx.LookedUp(key, found)
	return it, found
}

// LookedUp counts a lookup that was not by Read as if it had been.
func (tx *Tx) LookedUp(key []byte, found bool) {
	if found {
		tx.Hits++
	} else {
		tx.Missed(key)
	}
}

// Missed announces that a key was absent, as Read does.
func (tx *Tx) Missed(key []byte) {
	if tx.Misses++; tx.Wanted&ClassMiss != 0 {
		tx.notice(key, eventMiss)
	}
}

// Lapsed reports whether the change is the work of time or of want of memory, not of a command.
func (c *Change) Lapsed() bool {
	return c.Event == "expired" || c.Event == "hexpired" || c.Event == "evicted"
}
