package prompt

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

const (
	// maxLineRunes is one short of where term.Terminal drops keys, so a longer line may have lost some.
	maxLineRunes = 4095
	// maxTypedBytes is how much may be typed ahead of a command that is running.
	maxTypedBytes = 1 << 20
	// hintDelay keeps hints out of a paste, and out of the middle of a key's escape sequence.
	hintDelay = 15 * time.Millisecond

	keyProbe     = '\x00' // It does nothing but have the terminal show its line to onKey.
	keyInterrupt = '\x03'
	clearLine    = "\x05\x15" // Ctrl-E and Ctrl-U.
	faintAndBack = "\x1b[2m%s\x1b[0m\x1b[%dD"
	eraseToEnd   = "\x1b[K"
)

func isCut(line string) bool { return utf8.RuneCountInString(line) > maxLineRunes }

// An editor is the keyboard and screen of a term.Terminal, to which it adds hints, completion and
// Ctrl-C. The screen stays in raw mode while commands run, so Ctrl-C is a key and never a signal.
type editor struct {
	terminal *term.Terminal
	screen   *os.File
	done     <-chan struct{}
	keys     chan []byte // Closed at the end of input.
	typed    []byte      // What the terminal has yet to read.
	probed   bool        // Whether hint is for the line as it is.
	hint     string
	prompt   string
}

// converse runs the prompt until the person leaves it.
func converse(ctx context.Context, s *session, cfg Config) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	var lines history
	if err := lines.open(cfg.HistoryPath); err != nil {
		s.out.remark("The history will not be kept: " + err.Error())
	}
	defer lines.close()
	s.out.remark("HELP explains, Tab completes, and Ctrl-D leaves.")
	before, err := term.MakeRaw(int(cfg.In.Fd()))
	if err != nil {
		return err
	}
	defer func() { _ = term.Restore(int(cfg.In.Fd()), before) }()

	e := &editor{screen: cfg.Out, done: ctx.Done(), keys: make(chan []byte)}
	go e.listen(cfg.In) // It ends with the process at the latest.
	e.terminal = term.NewTerminal(e, "")
	e.terminal.History, e.terminal.AutoCompleteCallback, s.out.out = &lines, e.onKey, e.terminal
	for {
		e.prompt = s.prompt()
		e.terminal.SetPrompt(e.prompt)
		line, err := e.terminal.ReadLine()
		switch {
		case errors.Is(err, io.EOF):
			_, err = io.WriteString(e.screen, "\r\n")
			return err
		case isCut(line):
			err = fmt.Errorf("a line at the prompt holds %d characters; give a longer command in a pipe", maxLineRunes)
		default:
			err = e.interruptibly(ctx, func(ctx context.Context) error { return s.runLine(ctx, []byte(line)) })
		}
		if errors.Is(err, errQuit) {
			return nil
		} else if err != nil {
			s.out.remark("(error) " + err.Error())
		}
	}
}

func (e *editor) listen(keyboard io.Reader) {
	defer close(e.keys)
	for {
		keys := make([]byte, 1024)
		n, err := keyboard.Read(keys)
		if err != nil {
			return
		}
		e.keys <- keys[:n]
	}
}

// interruptibly calls run, and keeps what is typed meanwhile. Ctrl-C drops that and cancels run.
func (e *editor) interruptibly(ctx context.Context, run func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- run(ctx) }()
	for len(e.typed) < maxTypedBytes && ctx.Err() == nil {
		select {
		case err := <-result:
			return err
		case keys, open := <-e.keys:
			if e.typed = append(e.typed, keys...); !open || bytes.IndexByte(keys, keyInterrupt) >= 0 {
				e.typed = e.typed[bytes.LastIndexByte(e.typed, keyInterrupt)+1:]
				cancel()
			}
		}
	}
	return <-result
}

func (e *editor) Write(p []byte) (int, error) { return e.screen.Write(p) }

// Read is called when the terminal has drawn all that it was given. So a hint that is drawn here
// and erased before the next key is never seen by it.
func (e *editor) Read(p []byte) (int, error) {
	if len(e.typed) == 0 {
		var idle <-chan time.Time
		if !e.probed {
			idle = time.After(hintDelay)
		} else if e.hint != "" {
			fmt.Fprintf(e.screen, faintAndBack, e.hint, len(e.hint))
			defer fmt.Fprint(e.screen, eraseToEnd)
		}
		e.hint = ""
		select {
		case e.typed = <-e.keys:
		case <-idle:
			e.probed, p[0] = true, keyProbe
			return 1, nil
		case <-e.done:
		}
	}
	if len(e.typed) == 0 {
		return 0, io.EOF
	}
	_ = e.terminal.SetSize(e.width(), 0) // It fails only if the screen has gone, and then so does the keyboard.
	if e.typed[0] == keyInterrupt {
		e.typed = append([]byte(clearLine), e.typed[1:]...)
	}
	// The terminal gets one line at a time, so that Ctrl-C can drop the rest of a paste.
	n := len(e.typed)
	if end := bytes.IndexAny(e.typed, "\r\n\x03"); end >= 0 {
		n = max(end, 1)
	}
	n = copy(p, e.typed[:n])
	last, _ := utf8.DecodeLastRune(e.typed)
	e.typed, e.probed = e.typed[n:], last == utf8.RuneError // A probe must not split a character.
	return n, nil
}

func (e *editor) width() int {
	columns, _, _ := term.GetSize(int(e.screen.Fd()))
	return cmp.Or(max(columns, 0), 80)
}

func (e *editor) onKey(line string, cursor int, key rune) (newLine string, newCursor int, replaced bool) {
	switch {
	case key == keyProbe && cursor == len(line):
		room := e.width() - 1 - (len(e.prompt)+len(line))%e.width()
		hint := hintFor(line)
		e.hint = hint[:min(len(hint), room)]
	case key == '\t':
		start, choices := complete(line[:cursor])
		if start == line[:cursor] && len(choices) > 1 {
			fmt.Fprintln(e.terminal, strings.Join(choices, "  "))
		}
		return start + line[cursor:], len(start), true
	}
	return "", 0, false
}

// hintFor returns what to show after a line: the arguments that may follow it.
func hintFor(line string) string {
	typed, _ := resp.SplitWords([]byte(line))
	if len(typed) == 0 {
		return ""
	}
	hint := spec.Notation(expected(typed))
	if hint != "" && !strings.HasSuffix(line, " ") {
		return " " + hint
	}
	return hint
}

// complete takes the last word of text as far as its choices agree.
func complete(text string) (longer string, choices []string) {
	start := strings.LastIndexByte(text, ' ') + 1
	before, balanced := resp.SplitWords([]byte(text[:start]))
	typed := make([]string, len(before))
	for i, word := range before {
		typed[i] = string(word)
	}
	if choices = Completions(typed, text[start:]); !balanced || len(choices) == 0 {
		return text, nil
	} else if len(choices) == 1 {
		return text[:start] + choices[0] + " ", choices
	}
	common := choices[0]
	for !strings.HasPrefix(choices[len(choices)-1], common) { // They are sorted.
		common = common[:len(common)-1]
	}
	return text[:start] + common, choices
}
