package commands

import (
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

// read returns key's object, not to be changed. It is nil if the key is absent.
func read[V value.Value](c *Ctx, key []byte) (V, error) { return objectOf[V](c.Keys.Get(key)) }

// edit is read for a command that may change the object, and then calls c.Keys.Changed.
func edit[V value.Value](c *Ctx, key []byte) (V, error) { return objectOf[V](c.Keys.Edit(key)) }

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
func readString(c *Ctx, key []byte) (it keyspace.Item, found bool, err error) {
	if it, found = c.Keys.Get(key); found && it.Type() != value.TypeString {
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

// editString returns key's string in the form that can be changed in place, making it if
// the key is absent. Call it once nothing else can fail, and then call c.Keys.Changed.
func editString(c *Ctx, key []byte) (*value.String, error) {
	if it, found := c.Keys.Get(key); found && it.Object == nil {
		s := value.NewString(it.Packed)
		c.Keys.Unpack(key, s)
		return s, nil
	}
	return editOrCreate(c, key, func() *value.String { return &value.String{} })
}

// noEvent is the event of a change that Redis announces to nobody, such as one of encoding.
const noEvent = ""
