package fsm

import (
	"bytes"
	"io"
	"maps"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/lua"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

// A command that runs a script is followed by the script's text the first time, and from then
// on by its SHA. The reader keeps the texts: in the shard's state, or for one forwarded frame.
//
//	script = scriptNone | scriptKnown bytes(SHA) | [scriptForget] scriptText text
//	text   = library  bytes(source)
const (
	scriptNone = iota
	scriptKnown
	scriptText
	scriptForget // The reader drops all that it has kept.
)

const (
	// maxShippedBytes is the Weight of scripts past which a shard is told to forget them.
	maxShippedBytes = 8 << 20
	// scriptOverheadBytes makes a limit on the Weight of scripts a limit on their number too.
	scriptOverheadBytes = 512
)

// Weight is what a script counts for against a limit in bytes.
func Weight(script *lua.Script) int { return len(script.Source) + scriptOverheadBytes }

// A ScriptSet notes which scripts have been seen. The zero set is empty.
type ScriptSet struct {
	seen   map[string]struct{}
	weight int
}

// Add returns the Weight of a script that is new to the set, and zero for any other, or nil.
func (s *ScriptSet) Add(script *lua.Script) int {
	if script == nil || s.has(script) {
		return 0
	}
	if s.seen == nil {
		s.seen = map[string]struct{}{}
	}
	s.seen[script.SHA], s.weight = struct{}{}, s.weight+Weight(script)
	return Weight(script)
}

// AddAll adds the scripts of a request, and returns what their texts add to its Size.
func (s *ScriptSet) AddAll(r *Request) (weight int) {
	for i := range r.Cmds {
		weight += s.Add(r.Cmds[i].Script)
	}
	return weight
}

// Weight returns that of all the scripts in the set.
func (s *ScriptSet) Weight() int { return s.weight }

func (s *ScriptSet) has(script *lua.Script) bool {
	_, found := s.seen[script.SHA]
	return found
}

// Clear empties the set.
func (s *ScriptSet) Clear() {
	clear(s.seen)
	s.weight = 0
}

// Shipped is a proposer's record of the scripts that its shard holds. It is true only while
// every entry that was built with it has been applied, and no other: else call StartOver.
type Shipped struct {
	set    ScriptSet
	forget bool
}

// StartOver assumes nothing of the shard, and has it drop its scripts when it gets the next.
func (s *Shipped) StartOver() { *s = Shipped{forget: true} }

// Full reports whether the shard holds so much that it is time to start over.
func (s *Shipped) Full() bool { return s.set.weight > maxShippedBytes }

// Lacks reports whether an entry would have to carry a script's text.
func (s *Shipped) Lacks(script *lua.Script) bool { return script != nil && !s.set.has(script) }

// scriptCmd writes the rest of a command that runs a script.
func (e *Entry) scriptCmd(cmd *Cmd) {
	e.Len(len(cmd.Args))
	for i, arg := range cmd.Args {
		if i == 1 && cmd.Script != nil && cmd.Script.Library == "" {
			arg = nil // The text or the SHA, which follows.
		}
		e.Bytes(arg)
	}
	if e.Shipped == nil {
		e.Shipped = &Shipped{}
	}
	switch {
	case cmd.Script == nil:
		e.Byte(scriptNone)
	case e.Shipped.set.Add(cmd.Script) == 0:
		e.Byte(scriptKnown)
		e.Text(cmd.Script.SHA)
	default:
		if e.Shipped.forget {
			e.Shipped.forget = false
			e.Byte(scriptForget)
		}
		e.Byte(scriptText)
		encodeScript(&e.Writer, cmd.Script)
	}
}

func encodeScript(w *codec.Writer, script *lua.Script) {
	w.Bool(script.Library != "")
	w.Bytes(script.Source)
}

// keptScripts are the scripts that a reader has been sent, by SHA.
type keptScripts map[string]*lua.Script

func (kept keptScripts) decodeText(r *codec.Reader) *lua.Script {
	library := r.Bool()
	script, err := Compile(r.Bytes(), library)
	if err != nil || r.Err() != nil {
		r.Fail() // The writer compiled it.
		return nil
	}
	kept[script.SHA] = script
	return script
}

// script reads the script that follows a command.
func (d *requestDecoder) script(r *codec.Reader, cmd *Cmd) {
	if d.scripts == nil {
		d.scripts = keptScripts{}
	}
	if r.Skip(scriptForget) {
		clear(d.scripts)
	}
	switch r.Byte() {
	case scriptNone:
	case scriptText:
		cmd.Script = d.scripts.decodeText(r)
	case scriptKnown:
		// It is missing only if a proposal that was given up on has landed after a later one.
		if cmd.Script = d.scripts[string(r.Bytes())]; cmd.Script == nil {
			cmd.Spec, cmd.Args[0] = spec.Named("evalsha"), []byte("evalsha")
		}
	default:
		r.Fail()
	}
}

// save writes a snapshot's frame for each script, and an empty one.
func (kept keptScripts) save(w io.Writer) error {
	for _, sha := range slices.Sorted(maps.Keys(kept)) {
		var frame codec.Writer
		encodeScript(&frame, kept[sha])
		if err := writeFrame(w, frame.Buf); err != nil {
			return err
		}
	}
	return writeFrame(w, nil)
}

func (kept keptScripts) load(r io.Reader, frame *bytes.Buffer) error {
	for {
		if err := readFrame(r, frame); err != nil || frame.Len() == 0 {
			return err
		}
		if text := codec.NewReader(frame.Bytes()); kept.decodeText(text) == nil || text.More() {
			return codec.ErrCorrupt
		}
	}
}
