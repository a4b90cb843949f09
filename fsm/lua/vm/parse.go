package vm

import (
	"errors"
	"fmt"
	"strings"

	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"
)

const tooDeep = "chunk has too many syntax levels"

// A syntaxError is the panic that ends a compilation.
type syntaxError struct {
	line    int
	problem string
}

func parseChunk(source string) []ast.Stmt {
	checkDepth(source)
	statements, err := parse.Parse(strings.NewReader(source), "")
	if err != nil {
		panic(explain(err, source))
	}
	return statements
}

// checkDepth refuses deep nesting before the parser sees it, whose stack takes hundreds of bytes
// for each bracket, block and operator that is still open.
func checkDepth(source string) {
	scanner, lexer := parse.NewScanner(strings.NewReader(source), ""), new(parse.Lexer)
	opened, depth := []int{0}, 0 // The depths just inside what is open, and the present one.
	for {
		token, err := scanner.Scan(lexer)
		if err != nil || token.Type == parse.EOF {
			return
		}
		switch last := len(opened) - 1; token.Type {
		case '(', '{', '[', parse.TDo, parse.TIf, parse.TFunction, parse.TRepeat:
			depth++
			opened = append(opened, depth)
		case ')', '}', ']', parse.TEnd, parse.TUntil:
			if last > 0 {
				depth, opened = opened[last]-1, opened[:last]
			}
		case '-', '#', '^', parse.TNot, parse.T2Comma:
			depth++
		case ',', '=', parse.TThen:
			depth = opened[last]
		}
		if depth > maxSyntaxDepth {
			panic(syntaxError{token.Pos.Line, tooDeep})
		}
	}
}

// explain rewords an error of the parser in the form that Lua's have.
func explain(err error, source string) syntaxError {
	var failure *parse.Error
	if !errors.As(err, &failure) {
		return syntaxError{1, err.Error()}
	}
	line, token, problem := failure.Pos.Line, failure.Token, failure.Message
	if line == parse.EOF {
		line, token = 1+strings.Count(source, "\n"), "<eof>"
	}
	switch problem {
	case "syntax error", "parse error", "Invalid token":
		problem = "unexpected symbol"
	case "unterminated string":
		problem = "unfinished string"
	case "unterminated multiline string":
		problem = "unfinished long string"
	}
	return syntaxError{line, fmt.Sprintf("%s near '%.80s'", problem, token)}
}
