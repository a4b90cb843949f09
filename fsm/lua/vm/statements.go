package vm

import "github.com/yuin/gopher-lua/ast"

// A flow says where to go after a statement.
type flow uint8

const (
	flowNext flow = iota
	flowBreak
	flowReturn   // The results are on the stack, from Thread.results upward.
	flowTailCall // The arguments are there instead, followed by the function.
)

// afterLoop is the flow of a loop whose body was left with f.
func (f flow) afterLoop() flow {
	if f == flowBreak {
		return flowNext
	}
	return f
}

type statement func(t *Thread) flow

// A block is paid for on entry, all but the blocks in it.
type block struct {
	steps      int
	statements []statement
}

func (b *block) run(t *Thread) flow {
	t.Charge(b.steps)
	for _, s := range b.statements {
		if f := s(t); f != flowNext {
			return f
		}
	}
	return flowNext
}

func (c *compiler) block(nodes []ast.Stmt) block { return c.blockWith(nodes, func() {}) }

// blockWith calls last to compile something more within the block's scope, at the block's cost.
func (c *compiler) blockWith(nodes []ast.Stmt, last func()) block {
	locals, steps := len(c.locals), c.steps
	c.steps = blockSteps
	var b block
	for _, node := range nodes {
		b.statements = append(b.statements, c.statement(node))
	}
	last()
	b.steps, c.steps = c.steps, steps
	c.forget(locals)
	return b
}

// loopBody compiles the body of a loop, whose variables are the locals from the slot first upward.
func (c *compiler) loopBody(nodes []ast.Stmt, first int, last func()) block {
	c.loops++
	b := c.blockWith(nodes, last)
	b.steps += (len(c.locals) - first) * NodeSteps
	c.loops--
	c.forget(first)
	return b
}

func (c *compiler) statement(node ast.Stmt) statement {
	defer c.descend(node)()
	switch node := node.(type) {
	case *ast.LocalAssignStmt:
		return c.declaration(node)
	case *ast.AssignStmt:
		return c.assignment(node)
	case *ast.FuncDefStmt:
		if name := node.Name; name.Func == nil {
			key := &ast.StringExpr{Value: name.Method}
			key.SetLine(node.Line())
			return c.assignOne(&ast.AttrGetExpr{Object: name.Receiver, Key: key}, c.closure(node.Func, true))
		}
		return c.assignOne(node.Name.Func, c.closure(node.Func, false))
	case *ast.FuncCallStmt:
		call := c.expression(node.Expr)
		return func(t *Thread) flow {
			call(t)
			return flowNext
		}
	case *ast.DoBlockStmt:
		body := c.block(node.Stmts)
		return body.run
	case *ast.IfStmt:
		return c.conditional(node)
	case *ast.WhileStmt:
		return c.whileLoop(node)
	case *ast.RepeatStmt:
		return c.repeatLoop(node)
	case *ast.NumberForStmt:
		return c.numericLoop(node)
	case *ast.GenericForStmt:
		return c.genericLoop(node)
	case *ast.ReturnStmt:
		return c.returning(node)
	case *ast.BreakStmt:
		if c.loops == 0 {
			c.reject(node, "no loop to break")
		}
		return func(*Thread) flow { return flowBreak }
	}
	c.reject(node, "Lua 5.1 has no goto and no labels")
	return nil
}

// declaration writes to the slots themselves, which parts the new variables from captured old ones.
func (c *compiler) declaration(node *ast.LocalAssignStmt) statement {
	// The parser tells "local function f" from "local f = function" only by giving it a last line.
	if node.LastLine() != 0 {
		slot := c.declare(node, node.Names...)
		function := c.expression(node.Exprs[0])
		return func(t *Thread) flow {
			t.stack[t.base+slot] = Nil
			f := function(t)
			*t.local(slot) = f
			return flowNext
		}
	}
	if len(node.Names) == 1 && len(node.Exprs) == 1 {
		value := c.expression(node.Exprs[0])
		slot := c.declare(node, node.Names...)
		return func(t *Thread) flow {
			v := value(t)
			t.stack[t.base+slot] = v
			return flowNext
		}
	}
	values, n := c.list(node.Exprs), len(node.Names)
	slot := c.declare(node, node.Names...)
	c.steps += n
	return func(t *Thread) flow {
		at := t.top
		values(t)
		t.popInto(slot, n, at)
		return flowNext
	}
}

// popInto pops the values from the position at upward into n new variables.
func (t *Thread) popInto(slot, n, at int) {
	t.setTop(at + n)
	copy(t.stack[t.base+slot:], t.stack[at:t.top])
	t.top = at
}

// A target is the left side of an assignment. Its object and key are computed before the right side.
type target struct {
	object, key expression
	store       func(t *Thread, object, key, v Value)
}

func (c *compiler) target(node ast.Expr) target {
	to, at := target{object: constant(Nil), key: constant(Nil)}, &site{line: node.Line()}
	to.store = func(t *Thread, object, key, v Value) { t.setIndex(object, key, v, at) }
	c.steps += 2 * NodeSteps
	switch node := node.(type) {
	case *ast.AttrGetExpr:
		to.object, to.key = c.expression(node.Object), c.expression(node.Key)
		at.line, at.first = node.Key.Line(), c.name(node.Object)
	case *ast.IdentExpr:
		switch scope, i := c.resolve(node); scope {
		case scopeLocal:
			to.store = func(t *Thread, _, _, v Value) { *t.local(i) = v }
		case scopeUpvalue:
			to.store = func(t *Thread, _, _, v Value) { *t.frame.function.upvalues[i] = v }
		default:
			to.object = func(t *Thread) Value { return t.Globals.Value() }
			to.key = constant(String(node.Value))
		}
	}
	return to
}

func (c *compiler) assignOne(node ast.Expr, value expression) statement {
	if name, ok := node.(*ast.IdentExpr); ok {
		if scope, slot := c.resolve(name); scope == scopeLocal {
			return func(t *Thread) flow {
				v := value(t)
				*t.local(slot) = v
				return flowNext
			}
		}
	}
	to := c.target(node)
	return func(t *Thread) flow {
		to.store(t, to.object(t), to.key(t), value(t))
		return flowNext
	}
}

func (c *compiler) assignment(node *ast.AssignStmt) statement {
	if len(node.Lhs) == 1 && len(node.Rhs) == 1 {
		return c.assignOne(node.Lhs[0], c.expression(node.Rhs[0]))
	}
	targets := make([]target, len(node.Lhs))
	for i, left := range node.Lhs {
		targets[i] = c.target(left)
	}
	values := c.list(node.Rhs)
	return func(t *Thread) flow {
		places := t.top
		for _, to := range targets {
			t.Return(to.object(t), to.key(t))
		}
		at := t.top
		values(t)
		t.setTop(at + len(targets))
		for i := len(targets) - 1; i >= 0; i-- {
			targets[i].store(t, t.stack[places+2*i], t.stack[places+2*i+1], t.stack[at+i])
		}
		t.top = places
		return flowNext
	}
}

// conditional compiles a chain of elseif as one statement, so that its length adds no depth.
func (c *compiler) conditional(node *ast.IfStmt) statement {
	type branch struct {
		condition expression
		body      block
	}
	var branches []branch
	var rest []ast.Stmt
	for node != nil {
		branches = append(branches, branch{c.expression(node.Condition), c.block(node.Then)})
		if rest, node = node.Else, nil; len(rest) == 1 {
			node, _ = rest[0].(*ast.IfStmt)
		}
	}
	otherwise := c.block(rest)
	return func(t *Thread) flow {
		for i := range branches {
			if branches[i].condition(t).Truthy() {
				return branches[i].body.run(t)
			}
		}
		return otherwise.run(t)
	}
}

func (c *compiler) whileLoop(node *ast.WhileStmt) statement {
	before := c.steps
	condition := c.expression(node.Condition)
	body := c.loopBody(node.Stmts, len(c.locals), func() {})
	body.steps += c.steps - before
	at := &site{line: node.Line()}
	return func(t *Thread) flow {
		t.frame.site = at
		for condition(t).Truthy() {
			if f := body.run(t); f != flowNext {
				return f.afterLoop()
			}
		}
		return flowNext
	}
}

func (c *compiler) repeatLoop(node *ast.RepeatStmt) statement {
	var done expression
	body := c.loopBody(node.Stmts, len(c.locals), func() { done = c.expression(node.Condition) })
	at := &site{line: node.Line()}
	return func(t *Thread) flow {
		t.frame.site = at
		for {
			if f := body.run(t); f != flowNext || done(t).Truthy() {
				return f.afterLoop()
			}
		}
	}
}

func (c *compiler) numericLoop(node *ast.NumberForStmt) statement {
	first, last, stride := c.expression(node.Init), c.expression(node.Limit), constant(Int(1))
	if node.Step != nil {
		stride = c.expression(node.Step)
	}
	slot, at := c.declare(node, node.Name), &site{line: node.Line()}
	body := c.loopBody(node.Stmts, slot, func() {})
	return func(t *Thread) flow {
		a, b, c := first(t), last(t), stride(t)
		t.frame.site = at
		i, limit, step := t.loopNumber(a, "initial value"), t.loopNumber(b, "limit"), t.loopNumber(c, "step")
		// Lua steps back and then forth, which can round.
		for i = i - step + step; step > 0 && i <= limit || !(step > 0) && i >= limit; i += step {
			t.stack[t.base+slot] = Number(i)
			if f := body.run(t); f != flowNext {
				return f.afterLoop()
			}
		}
		return flowNext
	}
}

func (t *Thread) loopNumber(v Value, role string) float64 {
	f, ok := t.ToNumber(v)
	if !ok {
		t.fail("'for' " + role + " must be a number")
	}
	return f
}

func (c *compiler) genericLoop(node *ast.GenericForStmt) statement {
	values, n := c.list(node.Exprs), len(node.Names)
	slot := c.declare(node, node.Names...)
	body := c.loopBody(node.Stmts, slot, func() {})
	at := &site{line: node.Line(), first: variable{scopeLocal, "(for generator)"}}
	return func(t *Thread) flow {
		top := t.top
		values(t)
		t.setTop(top + 3)
		iterator, state, control := t.stack[top], t.stack[top+1], t.stack[top+2]
		t.top = top
		for {
			t.frame.site = at
			t.Return(state, control)
			t.callPinned(iterator, top)
			t.popInto(slot, n, top)
			if control = t.stack[t.base+slot]; control.IsNil() {
				return flowNext
			}
			if f := body.run(t); f != flowNext {
				return f.afterLoop()
			}
		}
	}
}

func (c *compiler) returning(node *ast.ReturnStmt) statement {
	if len(node.Exprs) == 1 {
		if call, ok := node.Exprs[0].(*ast.FuncCallExpr); ok && isMultiple(call) {
			return tailCall(c.callee(call))
		}
	}
	values := c.list(node.Exprs)
	return func(t *Thread) flow {
		at := t.top
		values(t)
		t.results = at
		return flowReturn
	}
}

// tailCall gives up the caller's frame, unless the callee is a Native, whose errors name the caller.
func tailCall(prepare func(*Thread) *Function) statement {
	return func(t *Thread) flow {
		at, next := t.top, flowReturn
		if f := prepare(t); f.native != nil {
			t.call(f, at)
		} else {
			t.Charge(callSteps)
			t.Push(f.Value())
			next = flowTailCall
		}
		t.results = at
		return next
	}
}
