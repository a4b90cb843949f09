// Package lua runs the scripts of EVAL and the functions of FCALL, as Redis 7.4 does.
//
// A run is deterministic: its reply, the commands that it calls and the steps that it uses
// depend only on the Invocation and on what the Host answers. Nothing outlives it.
package lua

import (
	"crypto/sha1"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// MaxSourceBytes is the size of the largest script or library.
const MaxSourceBytes = vm.MaxSourceBytes

// SourceByteSteps is the cost of compiling a byte.
const SourceByteSteps = vm.SourceByteSteps

// Flags are what a script or a function declares about itself.
type Flags uint8

// The flags, in the order of flagNames.
const (
	NoWrites Flags = 1 << iota
	AllowOOM
	AllowStale
	NoCluster
	AllowCrossSlotKeys
)

var flagNames = []string{"no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"}

// Names returns the flags as scripts spell them.
func (f Flags) Names() []string {
	var names []string
	for i, name := range flagNames {
		if f&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// flagNamed returns zero for an unknown name.
func flagNamed(name string) Flags {
	if i := slices.Index(flagNames, name); i >= 0 {
		return 1 << i
	}
	return 0
}

// A Script is a compiled EVAL body or library. It is immutable, and goroutines may share it.
type Script struct {
	SHA     string // Of Source, in lower-case hexadecimal.
	Source  []byte
	Flags   Flags // From the first line of an EVAL body.
	Shebang bool  // Whether Source starts with "#!".

	Library   string     // The name of a library, or "" for an EVAL body.
	Functions []Function // Those of a library, as it registered them.

	chunk *vm.Chunk
}

// A Function is one that a library registers.
type Function struct {
	Name, Description string
	Flags             Flags
}

func newScript(source []byte) *Script {
	return &Script{SHA: sha1Hex(source), Source: slices.Clone(source), Shebang: strings.HasPrefix(vm.Bytes(source).Str(), "#!")}
}

func sha1Hex(b []byte) string {
	sum := sha1.Sum(b)
	return hex.EncodeToString(sum[:])
}

// splitShebang returns the words of the first line, and the rest with that line left empty.
// There are no words if the line does not end.
func (s *Script) splitShebang() (words []string, body string) {
	source := vm.Bytes(s.Source).Str()
	end := strings.IndexByte(source, '\n')
	if end < 0 || end > MaxSourceBytes {
		return nil, ""
	}
	return strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(source[:end])), source[end:]
}

// Compile compiles the body of an EVAL. It copies source. The error is a resp.Error.
func Compile(source []byte) (*Script, error) {
	s := newScript(source)
	body := vm.Bytes(s.Source).Str()
	var err error
	if s.Shebang {
		var words []string
		words, body = s.splitShebang()
		if s.Flags, err = parseShebang(words); err != nil {
			return nil, err
		}
	}
	if s.chunk, err = vm.Compile(body, "@user_script"); err != nil {
		return nil, resp.Error("ERR Error compiling script (new function): " + err.Error())
	}
	return s, nil
}

func parseShebang(words []string) (flags Flags, err error) {
	if len(words) == 0 {
		return 0, resp.Error("ERR Invalid script shebang")
	}
	if words[0] != "#!lua" {
		return 0, resp.Error("ERR Unexpected engine in script shebang: " + words[0])
	}
	for _, word := range words[1:] {
		list, ok := strings.CutPrefix(word, "flags=")
		if !ok {
			return 0, resp.Error("ERR Unknown lua shebang option: " + word)
		}
		if list == "" {
			continue
		}
		for name := range strings.SplitSeq(list, ",") {
			if flagNamed(name) == 0 {
				return 0, resp.Error("ERR Unexpected flag in script shebang: " + name)
			}
			flags |= flagNamed(name)
		}
	}
	return flags, nil
}
