package vm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/yuin/gopher-lua/ast"
)

// MaxSourceBytes bounds a chunk, and with it the time and memory that compiling takes.
const MaxSourceBytes = 1 << 20

// Lua 5.1's limits for one function.
const (
	maxLocals   = 200
	maxUpvalues = 60
)

// A Chunk is compiled source. It is immutable, and machines may share it.
type Chunk struct {
	Name string // As given to Compile.

	label string // The name as error messages show it.
	main  *prototype
}

// A prototype is a compiled function.
type prototype struct {
	chunk    *Chunk
	site     site
	body     block
	params   int
	variadic bool
	slots    int // For its local variables, parameters included.
	nesting  int // The depth of its syntax.
	captures []capture
}

// A capture says where a new closure finds an upvalue: among the locals or the upvalues of its maker.
type capture struct {
	name  string
	local bool
	index int
}

// A compiler compiles one function.
type compiler struct {
	*prototype
	outer        *compiler
	locals       []string       // The names in scope, by slot.
	visible      map[string]int // How many variables of each name are in scope, in outer functions too.
	steps        int            // The cost of the block being compiled, without the blocks in it.
	depth        int
	outerDepth   int
	loops        int
	usesVariadic bool
}

func (c *compiler) reject(node ast.PositionHolder, format string, args ...any) {
	panic(syntaxError{node.Line(), fmt.Sprintf(format, args...)})
}

// Compile compiles source. Its name starts with "@" or "=", or else is taken to be the source itself.
func Compile(source, name string) (chunk *Chunk, err error) {
	chunk = &Chunk{Name: name, label: label(name)}
	if len(source) > MaxSourceBytes {
		return nil, fmt.Errorf("%s: the source is longer than %d bytes", chunk.label, MaxSourceBytes)
	}
	defer func() {
		switch thrown := recover().(type) {
		case nil:
		case syntaxError:
			chunk, err = nil, fmt.Errorf("%s:%d: %s", label(name), thrown.line, thrown.problem)
		default:
			panic(thrown)
		}
	}()
	top := &compiler{prototype: &prototype{chunk: chunk}, visible: map[string]int{}}
	chunk.main = top.function(&ast.FunctionExpr{ParList: &ast.ParList{HasVargs: true}, Stmts: parseChunk(source)}, false)
	return chunk, nil
}

func label(name string) string {
	const maxLabel, maxQuoted = 59, 43
	if strings.HasPrefix(name, "@") || strings.HasPrefix(name, "=") {
		return name[1:min(len(name), 1+maxLabel)]
	}
	end := min(len(name), maxQuoted)
	if i := strings.IndexAny(name[:end], "\r\n"); i >= 0 {
		end = i
	}
	if end < len(name) {
		return `[string "` + name[:end] + `..."]`
	}
	return `[string "` + name + `"]`
}

// Load returns a function that runs the chunk.
func (t *Thread) Load(chunk *Chunk) Value {
	t.Alloc(functionBytes)
	return (&Function{proto: chunk.main}).Value()
}

// LoadSource compiles source at the run's expense, and loads it.
func (t *Thread) LoadSource(source, name string) (Value, error) {
	t.Alloc(16 << 10) // The parser's buffers.
	t.Nest(4 * min(len(source), maxSyntaxDepth))
	t.Charge(min(len(source), MaxSourceBytes) * SourceByteSteps)
	chunk, err := Compile(source, name)
	if err != nil {
		return Nil, err
	}
	return t.Load(chunk), nil
}

// function compiles a function that is defined inside c's. A method has the parameter self.
func (c *compiler) function(node *ast.FunctionExpr, method bool) *prototype {
	p := &prototype{chunk: c.chunk, site: site{line: node.Line()}, variadic: node.ParList.HasVargs, nesting: 2}
	inner := &compiler{prototype: p, outer: c, visible: c.visible, outerDepth: c.outerDepth + c.depth}
	if method {
		inner.declare(node, "self")
	}
	inner.declare(node, node.ParList.Names...)
	p.params = len(inner.locals)
	if p.variadic && c.outer != nil {
		inner.declare(node, "arg")
	}
	p.body = inner.block(node.Stmts)
	p.body.steps += p.slots
	inner.forget(0)
	if p.variadic && c.outer != nil && !inner.usesVariadic {
		p.body.statements = slices.Insert(p.body.statements, 0, collectArguments)
	}
	return p
}

// collectArguments fills the table arg, which Lua 5.1 gives to a variadic function without "...".
func collectArguments(t *Thread) flow {
	f := t.frame
	table := t.NewTable(f.argCount, 1)
	table.array = append(table.array, t.Args()...)
	t.SetField(table, "n", Int(f.argCount))
	t.stack[t.base+f.function.proto.params] = table.Value()
	return flowNext
}

// descend accounts for a node of the tree, and returns what to call when it is compiled.
func (c *compiler) descend(node ast.PositionHolder) (ascend func()) {
	c.steps += NodeSteps
	if c.depth++; c.outerDepth+c.depth > maxSyntaxDepth {
		c.reject(node, tooDeep)
	}
	c.nesting = max(c.nesting, c.depth+1)
	return func() { c.depth-- }
}

// declare brings local variables into scope, and returns the slot of the first.
func (c *compiler) declare(node ast.PositionHolder, names ...string) int {
	first := len(c.locals)
	if c.locals = append(c.locals, names...); len(c.locals) > maxLocals {
		c.rejectExcess(node, maxLocals, "local variables")
	}
	for _, name := range names {
		c.visible[name]++
	}
	c.slots = max(c.slots, len(c.locals))
	return first
}

// forget ends the scope of the variables from the slot first upward.
func (c *compiler) forget(first int) {
	for _, name := range c.locals[first:] {
		c.visible[name]--
	}
	c.locals = c.locals[:first]
}

func (c *compiler) rejectExcess(node ast.PositionHolder, limit int, what string) {
	if c.site.line == 0 {
		c.reject(node, "main function has more than %d %s", limit, what)
	}
	c.reject(node, "function at line %d has more than %d %s", c.site.line, limit, what)
}

// The scopes of a name.
const (
	scopeLocal   = "local"
	scopeUpvalue = "upvalue"
	scopeGlobal  = "global"
)

// resolve returns the scope of a name, and its slot or its place among the upvalues.
func (c *compiler) resolve(node *ast.IdentExpr) (scope string, index int) {
	if c.visible[node.Value] == 0 {
		return scopeGlobal, 0
	}
	for slot, name := range slices.Backward(c.locals) {
		if name == node.Value {
			return scopeLocal, slot
		}
	}
	if i := slices.IndexFunc(c.captures, func(known capture) bool { return known.name == node.Value }); i >= 0 {
		return scopeUpvalue, i
	}
	scope, index = c.outer.resolve(node)
	if c.captures = append(c.captures, capture{node.Value, scope == scopeLocal, index}); len(c.captures) > maxUpvalues {
		c.rejectExcess(node, maxUpvalues, "upvalues")
	}
	return scopeUpvalue, len(c.captures) - 1
}

// name returns what error messages call the value of an expression.
func (c *compiler) name(node ast.Expr) variable {
	switch node := node.(type) {
	case *ast.IdentExpr:
		scope, _ := c.resolve(node)
		return variable{scope, node.Value}
	case *ast.AttrGetExpr:
		if key, ok := node.Key.(*ast.StringExpr); ok {
			return variable{"field", key.Value}
		}
		return variable{"field", "?"}
	}
	return variable{}
}
