package fsm

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"runtime"
	"sync"
	"weak"

	"github.com/flotilla-kv/flotilla/fsm/lua"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// MaxScriptBytes is the size of the largest script or library, with its shebang.
const MaxScriptBytes = 1 << 20

const errScriptTooBig resp.Error = "ERR the script is larger than the limit of 1 MiB"

// A SHA names a script: the SHA-1 of its text, in lower-case hexadecimal.
type SHA [2 * sha1.Size]byte

// SHAOf returns the name of a text.
func SHAOf(source []byte) (sha SHA) {
	sum := sha1.Sum(source)
	hex.Encode(sha[:], sum[:])
	return sha
}

type compiledKey struct {
	sha     SHA
	library bool
}

// compiled has a weak pointer to each script that is in use anywhere in the process. Scripts
// never change, so finding one here cannot be told from compiling it again.
var compiled sync.Map

// Compile returns a script, or a library of functions. A node's connections, catalog and
// replicas share one copy of each, compiled once. It keeps no reference to source.
func Compile(source []byte, library bool) (*lua.Script, error) {
	if len(source) > MaxScriptBytes {
		return nil, errScriptTooBig
	}
	key := compiledKey{SHAOf(source), library}
	if known, found := compiled.Load(key); found {
		// Two texts can be made to have one SHA-1, and what else is in use differs by replica.
		if script := known.(weak.Pointer[lua.Script]).Value(); script != nil && bytes.Equal(script.Source, source) {
			return script, nil
		}
	}
	compile := lua.Compile
	if library {
		compile = lua.CompileLibrary
	}
	script, err := compile(source)
	if err != nil {
		return nil, err
	}
	pointer := weak.Make(script)
	compiled.Store(key, pointer)
	runtime.AddCleanup(script, func(key compiledKey) { compiled.CompareAndDelete(key, pointer) }, key)
	return script, nil
}
