package commands

import (
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

// read returns key's object, not to be changed. It is nil if the key is absent.
func read[V value.Value](c *Ctx, key []byte) (V, error) { return objectOf[V](c.Keys.Read(key)) }

// peek is read where Redis looks the key up for writing, and so announces no miss.
func peek[V value.Value](c *Ctx, key []byte) (V, error) { return objectOf[V](c.Keys.Get(key)) }

// edit is read for a command that may change the object, and then calls c.Keys.Changed.
func edit[V value.Value](c *Ctx, key []byte) (V, error) { return objectOf[V](c.Keys.Edit(key)) }

// editAsRead is edit where Redis looks the key up for reading, and so announces a miss.
func editAsRead[V value.Value](c *Ctx, key []byte) (V, error) {
	it, found := c.Keys.Edit(key)
	c.Keys.LookedUp(key, found)
	return objectOf[V](it, found)
}

// editOrCreate is edit, but gives an absent key a new object.
func editOrCreate[V value.Value](c *Ctx, key []byte, create func() V) (V, error) {
	it, found := c.Keys.Edit(key)
	if found {
		return objectOf[V](it, found)
	}
	object := create()
	c.Keys.Create(key, object)
	return object, nil
}

// editFirst is edit for the first of keys that exists.
func editFirst[V value.Value](c *Ctx, keys [][]byte) (key []byte, object V, err error) {
	for _, key := range keys {
		if it, found := c.Keys.Edit(key); found {
			object, err = objectOf[V](it, found)
			return key, object, err
		}
	}
	return nil, object, nil
}

// readEach looks up keys, each only once, so that equal keys have equal objects. Nothing promises
// that of a second lookup: when an object is cloned depends on snapshots, which replicas take
// at different times.
func readEach[V any](c *Ctx, keys [][]byte, lookup func(*Ctx, []byte) (V, error)) (objects []V, err error) {
	objects = make([]V, len(keys))
	places := map[string]int{}
	for i, key := range keys {
		if earlier, repeated := places[string(key)]; repeated {
			objects[i] = objects[earlier]
			c.Keys.Read(key) // An absent key is announced each time.
			continue
		}
		if objects[i], err = lookup(c, key); err != nil {
			return nil, err
		}
		places[string(key)] = i
	}
	return objects, nil
}

func objectOf[V value.Value](it keyspace.Item, found bool) (V, error) {
	object, ok := it.Object.(V)
	if found && !ok {
		return object, errWrongType
	}
	return object, nil
}

// storeResult makes key hold a new object with no TTL, or deletes the key if it is empty.
func storeResult(c *Ctx, key []byte, object value.Value, event string) {
	if object.Empty() {
		c.Keys.Delete(key, "del")
	} else {
		c.Keys.Put(key, keyspace.Item{Object: object}, event)
	}
}

// readString returns the item of a key that holds a string.
func readString(c *Ctx, key []byte) (keyspace.Item, bool, error) { return stringOf(c.Keys.Read(key)) }

// peekString is to readString as peek is to read.
func peekString(c *Ctx, key []byte) (keyspace.Item, bool, error) { return stringOf(c.Keys.Get(key)) }

func stringOf(it keyspace.Item, found bool) (keyspace.Item, bool, error) {
	if found && it.Type() != value.TypeString {
		return keyspace.Item{}, false, errWrongType
	}
	return it, found, nil
}

// bytesOf returns a string item's bytes, read-only. For a long string they are a copy.
func bytesOf(it keyspace.Item) []byte {
	if s, ok := it.Object.(*value.String); ok {
		return s.Bytes()
	}
	return it.Packed
}

// changeString lets change work on key's string, whose item is it, or on a new one if the key
// is absent. Change reports whether it altered anything, and the event for that. A packed string
// is changed in a copy, and stays packed if it can.
func changeString(c *Ctx, key []byte, it *keyspace.Item, change func(*value.String) (event string, changed bool)) {
	if it.Object != nil {
		own, _ := c.Keys.Edit(key)
		if event, changed := change(own.Object.(*value.String)); changed {
			c.Keys.Changed(key, event)
		}
		return
	}
	s := value.NewString(it.Packed)
	if event, changed := change(s); changed {
		c.Keys.Put(key, keyspace.RawItem(s, it.ExpireAt), event)
	}
}

// noEvent is the event of a change that Redis announces to nobody, such as one of encoding.
const noEvent = ""
