package conn

import (
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/admin"
)

func init() {
	register(map[string]handler{
		"ping":   {run: (*Conn).ping, whileSubscribed: true},
		"echo":   {run: (*Conn).echo},
		"hello":  {run: (*Conn).hello},
		"select": {run: (*Conn).selectDB},
		"quit":   {run: (*Conn).quit, neverQueued: true, whileSubscribed: true},
		"reset":  {run: (*Conn).reset, neverQueued: true, whileSubscribed: true},
		// These choose how a Redis replica or a half-moved slot answers. A client never meets
		// either here, so what they ask for holds already.
		"readonly":  {run: (*Conn).agree},
		"readwrite": {run: (*Conn).agree},
		"asking":    {run: (*Conn).agree},
	})
}

func (c *Conn) agree([][]byte) error {
	c.out.OK()
	return nil
}

func (c *Conn) ping(args [][]byte) error {
	switch {
	case len(args) > 2:
		return spec.Named("ping").ArityError()
	case c.out.Proto == resp.RESP2 && c.subscribed.Load():
		c.out.Array(2)
		c.out.BulkString("pong")
		c.out.Bulk(append(args, nil)[1])
	case len(args) == 2:
		c.out.Bulk(args[1])
	default:
		c.out.Status("PONG")
	}
	return nil
}

func (c *Conn) echo(args [][]byte) error {
	c.out.Bulk(args[1])
	return nil
}

func (c *Conn) quit([][]byte) error {
	c.closing = true
	c.out.OK()
	return nil
}

func (c *Conn) reset([][]byte) error {
	c.stopTracking()
	c.setMonitoring(false)
	c.mute(false)
	c.unsubscribeAll()
	c.session = session{last: c.last}
	c.logOut()
	c.setProto(resp.RESP2)
	c.out.Status("RESET")
	return nil
}

func (c *Conn) setProto(proto resp.Proto) {
	c.out.Proto = proto
	c.updatePushes(func() {
		c.movePushes()
		c.pushed.Proto = proto
	})
}

func (c *Conn) selectDB(args [][]byte) error {
	db, err := commands.ParseDatabase(args[1])
	if err == nil {
		c.db = db
		c.out.OK()
	}
	return err
}

func (c *Conn) hello(args [][]byte) error {
	proto, name := c.out.Proto, c.name
	var credentials [][]byte
	if len(args) > 1 {
		version, ok := resp.ParseInt(args[1])
		if !ok {
			return resp.Error("ERR Protocol version is not an integer or out of range")
		} else if version != 2 && version != 3 {
			return resp.Error("NOPROTO unsupported protocol version")
		}
		proto = resp.Proto(version)
	}
	for options := args[min(2, len(args)):]; len(options) > 0; {
		switch {
		case spec.Is(options[0], "auth") && len(options) >= 3:
			credentials, options = options[1:3], options[3:]
		case spec.Is(options[0], "setname") && len(options) >= 2:
			if err := checkLabel("Client names", options[1]); err != nil {
				return err
			}
			name, options = string(options[1]), options[2:]
		default:
			return resp.Error("ERR Syntax error in HELLO option " + spec.Quote(options[0], maxLabelBytes))
		}
	}
	if credentials != nil {
		if err := c.authenticate(args[0], string(credentials[0]), credentials[1]); err != nil {
			return err
		}
	} else if c.stranger.Load() {
		return errHelloAuth
	}
	c.name = name
	c.setProto(proto)

	about := []string{"mode", string(c.mode), "role", "master", "modules"}
	if c.mode == admin.SentinelMode {
		about = slices.Delete(about, 2, 4)
	}
	c.out.Map(5 + len(about)/2)
	for _, text := range []string{"server", "redis", "version", admin.RedisVersion, "proto"} {
		c.out.BulkString(text)
	}
	c.out.Int(int(proto))
	c.out.BulkString("id")
	c.out.Int64(c.id)
	for _, text := range about {
		c.out.BulkString(text)
	}
	c.out.Array(0)
	return nil
}
