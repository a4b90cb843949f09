package commands

import (
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"set":    stringSet,
		"setex":  stringSetEx("setex", expiryInSeconds),
		"psetex": stringSetEx("psetex", expiryInMillis),
		"setnx":  stringSetNX,
		"getset": stringGetSet,
		"mset":   stringMSet,
		"msetnx": stringMSetNX,
		"getex":  stringGetEx,
		"delex":  stringDelEx,
	})
}

// stringOptions are the options of SET and GETEX. Each word is in lower case, or empty.
type stringOptions struct {
	presence   string // nx or xx.
	comparison string // ifeq or ifne.
	operand    []byte // What ifeq and ifne compare with.
	ttl        string // keepttl, persist, or a key of stringExpiryForms.
	time       []byte // The argument of the latter.
	get        bool
}

var (
	stringSetWords    = []string{"ex", "px", "nx", "xx", "get", "exat", "pxat", "keepttl", "ifeq", "ifne"}
	stringGetExWords  = []string{"ex", "px", "exat", "pxat", "persist"}
	stringExpiryForms = map[string]expiryForm{
		"ex": expiryInSeconds, "px": expiryInMillis, "exat": expiryAtSeconds, "pxat": expiryAtMillis,
	}
)

// parse reads options from among words. One may be repeated, but not joined by its rival.
func (o *stringOptions) parse(args [][]byte, words []string) error {
	for ; len(args) > 0; args = args[1:] {
		var choice *string
		var argument *[]byte
		word := whichWord(args[0], words)
		switch word {
		case "get":
			o.get = true
			continue
		case "nx", "xx":
			choice = &o.presence
		case "ifeq", "ifne":
			if o.presence != "" { // Redis accepts the two together only the other way round.
				return errSyntax
			}
			choice, argument = &o.comparison, &o.operand
		case "keepttl", "persist":
			choice = &o.ttl
		case "ex", "px", "exat", "pxat":
			choice, argument = &o.ttl, &o.time
		default:
			return errSyntax
		}
		if (*choice != "" && *choice != word) || (argument != nil && len(args) < 2) {
			return errSyntax
		}
		if *choice = word; argument != nil {
			args = args[1:]
			*argument = args[0]
		}
	}
	return nil
}

// deadline returns the time that the options ask for, or zero if they name none.
func (o *stringOptions) deadline(c *Ctx, command string) (int64, error) {
	if form, timed := stringExpiryForms[o.ttl]; timed {
		return form.parsePositive(c, o.time, command)
	}
	return 0, nil
}

// allows reports whether the conditions hold for what a key has now.
func (o *stringOptions) allows(old *keyspace.Item, found bool) bool {
	if !o.allowsPresence(found) {
		return false
	}
	return o.comparison == "" || (o.comparison == "ifeq") == (found && stringEquals(old, o.operand))
}

func (o *stringOptions) allowsPresence(found bool) bool {
	return o.presence == "" || (o.presence == "xx") == found
}

func stringSet(c *Ctx, args [][]byte) error {
	key := args[1]
	if len(args) == 3 {
		stringStore(c, key, args[2], 0)
		c.Out.OK()
		return nil
	}
	var o stringOptions
	if err := o.parse(args[3:], stringSetWords); err != nil {
		return err
	}
	deadline, err := o.deadline(c, "set")
	if err != nil {
		return err
	}
	old, found := c.Keys.Get(key)
	if o.get {
		c.Keys.LookedUp(key, found)
	}
	if needsString := o.get || (o.comparison != "" && o.allowsPresence(found)); needsString && old.Type() != value.TypeString {
		return errWrongType
	}
	allowed := o.allows(&old, found)
	switch {
	case o.get:
		stringReply(c, &old, found)
	case allowed:
		c.Out.OK()
	default:
		c.Out.Null()
	}
	if allowed && o.ttl == "keepttl" {
		c.Keys.Put(key, keyspace.StringItem(args[2], old.ExpireAt), "set")
	} else if allowed {
		stringStore(c, key, args[2], deadline)
	}
	return nil
}

// stringStore makes key hold b, until a new deadline or, if that is zero, for good.
func stringStore(c *Ctx, key, b []byte, deadline int64) {
	c.Keys.Put(key, keyspace.StringItem(b, deadline), "set")
	if deadline == 0 {
		return
	}
	c.Keys.Announce(key, "expire")
	if deadline < c.Keys.Now() {
		c.Keys.Get(key) // Expires it, so that it is never counted.
	}
}

func stringSetEx(command string, form expiryForm) Handler {
	return func(c *Ctx, args [][]byte) error {
		deadline, err := form.parsePositive(c, args[2], command)
		if err != nil {
			return err
		}
		stringStore(c, args[1], args[3], deadline)
		c.Out.OK()
		return nil
	}
}

func stringSetNX(c *Ctx, args [][]byte) error {
	_, found := c.Keys.Get(args[1])
	if !found {
		stringStore(c, args[1], args[2], 0)
	}
	c.Out.Flag(!found)
	return nil
}

func stringGetSet(c *Ctx, args [][]byte) error {
	if err := stringGet(c, args); err != nil {
		return err
	}
	stringStore(c, args[1], args[2], 0)
	return nil
}

func stringMSet(c *Ctx, args [][]byte) error {
	if len(args)%2 == 0 {
		return errArity("mset")
	}
	stringStorePairs(c, args[1:])
	c.Out.OK()
	return nil
}

func stringMSetNX(c *Ctx, args [][]byte) error {
	if len(args)%2 == 0 {
		return errArity("msetnx")
	}
	for i := 1; i < len(args); i += 2 {
		if _, found := c.Keys.Get(args[i]); found {
			c.Out.Int(0)
			return nil
		}
	}
	stringStorePairs(c, args[1:])
	c.Out.Int(1)
	return nil
}

func stringStorePairs(c *Ctx, pairs [][]byte) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		stringStore(c, pairs[0], pairs[1], 0)
	}
}

func stringGetEx(c *Ctx, args [][]byte) error {
	var o stringOptions
	if err := o.parse(args[2:], stringGetExWords); err != nil {
		return err
	}
	it, found, err := readString(c, args[1])
	if !found {
		c.Out.Null()
		return err
	}
	deadline, err := o.deadline(c, "getex")
	if err != nil {
		return err
	}
	if stringReply(c, &it, found); deadline != 0 {
		expireKeyAt(c, args[1], deadline)
	} else if o.ttl == "persist" {
		persistKey(c, args[1])
	}
	return nil
}

func stringDelEx(c *Ctx, args [][]byte) error {
	if len(args) == 2 {
		return keyDel(c, args)
	}
	if len(args) != 4 {
		return errArity("delex")
	}
	it, found := c.Keys.Get(args[1])
	o := stringOptions{comparison: whichWord(args[2], []string{"ifeq", "ifne"}), operand: args[3]}
	switch {
	case found && it.Type() != value.TypeString:
		return resp.Error("ERR Key should be of string type if conditions are specified")
	case found && o.comparison == "":
		return resp.Error("ERR Invalid condition. Use IFEQ or IFNE")
	}
	c.Out.Flag(found && o.allows(&it, found) && c.Keys.Delete(args[1], "del"))
	return nil
}
