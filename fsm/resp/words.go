package resp

import (
	"bytes"
	"encoding/hex"
	"strings"
)

const spaces = " \t\r\n\v\f"

// SplitWords splits an inline command or a line of a redis.conf. Double quotes allow backslash escapes,
// single quotes only \', and a closing quote must end its word. A zero byte ends the line.
func SplitWords(line []byte) (words [][]byte, balanced bool) {
	line, _, _ = bytes.Cut(line, []byte{0})
	for {
		if line = bytes.TrimLeft(line, spaces); len(line) == 0 {
			return words, true
		}
		end := bytes.IndexAny(line, " \t\r\n\"'")
		if end < 0 {
			end = len(line)
		}
		word := line[:end:end]
		if line = line[end:]; len(line) > 0 && (line[0] == '"' || line[0] == '\'') {
			if word, line, balanced = appendQuoted(word, line[1:], line[0]); !balanced {
				return nil, false
			}
		}
		words = append(words, word)
	}
}

// appendQuoted appends to word the text up to the closing quote, and returns what follows that.
func appendQuoted(word, text []byte, quote byte) (_, rest []byte, balanced bool) {
	for len(text) > 0 {
		c, size := text[0], 1
		switch {
		case c == quote:
			return word, text[1:], len(text) == 1 || strings.IndexByte(spaces, text[1]) >= 0
		case c != '\\' || len(text) == 1:
		case quote == '"':
			c, size = unescape(text)
		case text[1] == '\'':
			c, size = '\'', 2
		}
		word, text = append(word, c), text[size:]
	}
	return nil, nil, false
}

// unescape reads the backslash escape that text starts with.
func unescape(text []byte) (c byte, size int) {
	var decoded [1]byte
	if text[1] == 'x' && len(text) >= 4 {
		if _, err := hex.Decode(decoded[:], text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte("nrtba", text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}
