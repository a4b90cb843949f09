package load

import (
	"cmp"
	"math/rand/v2"

	"github.com/tidwall/redcon"
	"golang.org/x/sync/errgroup"
)

const (
	fillPipelineBytes = 128 << 10
	membersPerCommand = 500
)

// A Fill says what to send for each key, to give it its members.
type Fill struct {
	// Once is sent first, unless it is empty.
	Once Op
	// Head starts the command that adds members, and Item is its words for each of them.
	// With no Item, Head is sent for each member. With no Head, there is only Once.
	Head, Item Op
}

// Fill gives every key so many members. A key gets the same ones on any server.
func (k Keys) Fill(fill Fill, members int) error {
	var group errgroup.Group
	for _, s := range k.shares {
		group.Go(func() error {
			c, err := dial(k.ctx, s.Endpoint)
			if err != nil {
				return err
			}
			defer c.Close()
			f := filler{conn: c, Fill: fill, once: compile(fill.Once), draw: draw{prefix: k.prefix}, random: rand.NewPCG(0, 0)}
			f.head.add(fill.Head)
			f.item.add(fill.Item)
			for _, number := range s.numbers {
				if err := cmp.Or(k.ctx.Err(), f.key(number, members)); err != nil {
					return err
				}
			}
			return f.flush(1)
		})
	}
	return group.Wait()
}

// Delete deletes the keys.
func (k Keys) Delete() error { return k.Fill(Fill{Once: Parse("DEL <key>")}, 0) }

type filler struct {
	Fill
	conn             *conn
	once, head, item template
	draw             draw
	random           *rand.PCG
	request          []byte
	replies          int
}

func (f *filler) key(number uint32, members int) error {
	d := &f.draw
	d.key, d.member, d.random = number, 0, 0
	f.random.Seed(uint64(number), 0)
	f.request = f.once.append(f.request, d)
	f.replies += f.once.commands
	for len(f.Head) > 0 && int(d.member) < members {
		items := 1
		if len(f.Item) > 0 {
			items = min(membersPerCommand, members-int(d.member))
		}
		f.request = f.head.append(redcon.AppendArray(f.request, len(f.Head)+items*len(f.Item)), d)
		f.replies++
		for range items {
			d.random = f.random.Uint64()
			f.request = f.item.append(f.request, d)
			d.member++
		}
		if err := f.flush(fillPipelineBytes); err != nil {
			return err
		}
	}
	return f.flush(fillPipelineBytes)
}

// flush sends what has gathered, if that is at least minBytes.
func (f *filler) flush(minBytes int) error {
	if len(f.request) < minBytes {
		return nil
	}
	if err := f.conn.allow(0); err != nil {
		return err
	}
	_, err := f.conn.exchange(f.request, f.replies)
	f.request, f.replies = f.request[:0], 0
	return err
}
