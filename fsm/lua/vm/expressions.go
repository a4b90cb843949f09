package vm

import "github.com/yuin/gopher-lua/ast"

// An expression computes one value, and leaves the stack as it was.
type expression func(t *Thread) Value

// A pusher pushes any number of values.
type pusher func(t *Thread)

func constant(v Value) expression { return func(*Thread) Value { return v } }

func (c *compiler) expression(node ast.Expr) expression {
	defer c.descend(node)()
	switch node := node.(type) {
	case *ast.NilExpr:
		return constant(Nil)
	case *ast.TrueExpr:
		return constant(True)
	case *ast.FalseExpr:
		return constant(False)
	case *ast.StringExpr:
		return constant(String(node.Value))
	case *ast.NumberExpr:
		f, ok := parseNumber(node.Value)
		if !ok {
			c.reject(node, "malformed number near '%.80s'", node.Value)
		}
		return constant(Number(f))
	case *ast.IdentExpr:
		return c.variable(node)
	case *ast.AttrGetExpr:
		object, key := c.expression(node.Object), c.expression(node.Key)
		at := &site{line: node.Key.Line(), first: c.name(node.Object)}
		return func(t *Thread) Value { return t.index(object(t), key(t), at) }
	case *ast.TableExpr:
		return c.table(node)
	case *ast.FunctionExpr:
		return c.closure(node, false)
	case *ast.FuncCallExpr, *ast.Comma3Expr:
		push := c.multiple(node)
		return func(t *Thread) Value {
			at := t.top
			push(t)
			return t.popResult(at)
		}
	}
	return c.operation(node)
}

func (c *compiler) operation(node ast.Expr) expression {
	switch node := node.(type) {
	case *ast.LogicalOpExpr:
		left, right, decisive := c.expression(node.Lhs), c.expression(node.Rhs), node.Operator == "or"
		return func(t *Thread) Value {
			if v := left(t); v.Truthy() == decisive {
				return v
			}
			return right(t)
		}
	case *ast.RelationalOpExpr:
		return c.comparison(node)
	case *ast.ArithmeticOpExpr:
		return c.arithmetic(node)
	case *ast.StringConcatOpExpr:
		return c.concatenation(node)
	case *ast.UnaryNotOpExpr:
		operand := c.expression(node.Expr)
		return func(t *Thread) Value { return Bool(!operand(t).Truthy()) }
	case *ast.UnaryLenOpExpr:
		operand, at := c.expression(node.Expr), &site{line: node.Line(), first: c.name(node.Expr)}
		return func(t *Thread) Value { return t.length(operand(t), at) }
	case *ast.UnaryMinusOpExpr:
		operand, at := c.expression(node.Expr), &site{line: node.Line(), first: c.name(node.Expr)}
		return func(t *Thread) Value {
			v := operand(t)
			return t.arithmetic(negation, v, v, at)
		}
	}
	c.reject(node, "unexpected symbol")
	return nil
}

// local returns where the variable in a slot is kept: there, or in a cell once it is captured.
func (t *Thread) local(slot int) *Value {
	place := &t.stack[t.base+slot]
	if cell := place.cell(); cell != nil {
		return cell
	}
	return place
}

func (c *compiler) variable(node *ast.IdentExpr) expression {
	switch scope, i := c.resolve(node); scope {
	case scopeLocal:
		return func(t *Thread) Value { return *t.local(i) }
	case scopeUpvalue:
		return func(t *Thread) Value { return *t.frame.function.upvalues[i] }
	}
	name, at := String(node.Value), &site{line: node.Line()}
	return func(t *Thread) Value { return t.index(t.Globals.Value(), name, at) }
}

func (c *compiler) closure(node *ast.FunctionExpr, method bool) expression {
	p := c.function(node, method)
	return func(t *Thread) Value {
		t.Alloc(functionBytes + len(p.captures)*(8+valueBytes))
		maker := t.frame.function
		f := &Function{proto: p, upvalues: make([]*Value, len(p.captures))}
		for i, from := range p.captures {
			if !from.local {
				f.upvalues[i] = maker.upvalues[from.index]
				continue
			}
			place := &t.stack[t.base+from.index]
			if place.cell() == nil {
				*place = cellValue(new(*place))
			}
			f.upvalues[i] = place.cell()
		}
		return f.Value()
	}
}

func (c *compiler) arithmetic(node *ast.ArithmeticOpExpr) expression {
	left, right, op := c.expression(node.Lhs), c.expression(node.Rhs), operators[node.Operator]
	at := &site{node.Rhs.Line(), c.name(node.Lhs), c.name(node.Rhs)}
	c.steps += op.steps
	return func(t *Thread) Value {
		a, b := left(t), right(t)
		if a.IsNumber() && b.IsNumber() {
			return Number(op.apply(a.Float(), b.Float()))
		}
		return t.arithmetic(op, a, b, at)
	}
}

func (c *compiler) comparison(node *ast.RelationalOpExpr) expression {
	left, right, at := c.expression(node.Lhs), c.expression(node.Rhs), &site{line: node.Rhs.Line()}
	if want := node.Operator == "=="; want || node.Operator == "~=" {
		return func(t *Thread) Value { return Bool(t.equal(left(t), right(t), at) == want) }
	}
	reversed, orEqual := node.Operator[0] == '>', len(node.Operator) == 2
	return func(t *Thread) Value {
		a, b := left(t), right(t)
		if reversed {
			a, b = b, a
		}
		t.frame.site = at
		return Bool(t.Less(a, b, orEqual))
	}
}

// concatenation joins a whole chain at once, so that no string is built only to be copied.
func (c *compiler) concatenation(node *ast.StringConcatOpExpr) expression {
	var parts []expression
	var names []variable
	var last ast.Expr
	for ; node != nil; node, _ = last.(*ast.StringConcatOpExpr) {
		parts, names, last = append(parts, c.expression(node.Lhs)), append(names, c.name(node.Lhs)), node.Rhs
	}
	parts, names = append(parts, c.expression(last)), append(names, c.name(last))
	at := &site{line: last.Line()}
	return func(t *Thread) Value {
		first := t.top
		for _, part := range parts {
			t.Push(part(t))
		}
		t.frame.site = at
		return t.concat(first, names)
	}
}

// isMultiple reports whether an expression gives all its values when it is last in a list.
func isMultiple(node ast.Expr) bool {
	switch node := node.(type) {
	case *ast.FuncCallExpr:
		return !node.AdjustRet
	case *ast.Comma3Expr:
		return !node.AdjustRet
	}
	return false
}

// multiple compiles a call or "...".
func (c *compiler) multiple(node ast.Expr) pusher {
	if call, ok := node.(*ast.FuncCallExpr); ok {
		prepare := c.callee(call)
		return func(t *Thread) {
			at := t.top
			t.call(prepare(t), at)
		}
	}
	if !c.variadic {
		c.reject(node, "cannot use '...' outside a vararg function near '...'")
	}
	c.usesVariadic = true
	return func(t *Thread) { t.Return(t.Args()...) }
}

// callee compiles all of a call but the jump: the result pushes the arguments and returns the function.
func (c *compiler) callee(node *ast.FuncCallExpr) func(*Thread) *Function {
	defer c.descend(node)()
	var function expression
	at := &site{line: node.Line()}
	if node.Func != nil {
		function, at.first = c.expression(node.Func), c.name(node.Func)
	} else {
		receiver, method := c.expression(node.Receiver), String(node.Method)
		lookup := &site{line: node.Line(), first: c.name(node.Receiver)}
		at.first = variable{"method", node.Method}
		function = func(t *Thread) Value {
			self := receiver(t)
			t.Push(self)
			return t.index(self, method, lookup)
		}
	}
	args := c.list(node.Args)
	return func(t *Thread) *Function {
		first := t.top
		f := function(t)
		args(t)
		t.frame.site = at
		return t.callable(f, first, at.first)
	}
}

func (c *compiler) list(nodes []ast.Expr) pusher {
	var singles []expression
	var rest pusher
	for i, node := range nodes {
		if i == len(nodes)-1 && isMultiple(node) {
			rest = c.multiple(node)
		} else {
			singles = append(singles, c.expression(node))
		}
	}
	return func(t *Thread) {
		for _, single := range singles {
			t.Push(single(t))
		}
		if rest != nil {
			rest(t)
		}
	}
}

// table compiles a constructor. Its items wait on the stack until their number is known, and
// so do its keys and values.
func (c *compiler) table(node *ast.TableExpr) expression {
	var keyed []bool
	var singles []expression
	var rest pusher
	keys, at := 0, &site{line: node.Line()}
	for i, field := range node.Fields {
		if field.Key == nil && i == len(node.Fields)-1 && isMultiple(field.Value) {
			rest = c.multiple(field.Value)
			break
		}
		if keyed = append(keyed, field.Key != nil); field.Key != nil {
			singles = append(singles, c.expression(field.Key))
			keys++
		}
		singles = append(singles, c.expression(field.Value))
	}
	return func(t *Thread) Value {
		first := t.top
		for _, single := range singles {
			t.Push(single(t))
		}
		if rest != nil {
			rest(t)
		}
		t.frame.site = at
		table := t.construct(t.stack[first:t.top], keyed, keys)
		t.top = first
		return table.Value()
	}
}

// construct makes a table of fields. Each is an item, or a key and a value if keyed says so.
func (t *Thread) construct(values []Value, keyed []bool, keys int) *Table {
	items := len(values) - 2*keys
	table := t.NewTable(items, keys)
	table.array = table.array[:items]
	for field, item := 0, 0; len(values) > 0; field++ {
		if field < len(keyed) && keyed[field] {
			// An item wins over a key that names its place, whichever comes first.
			if key := values[0]; !key.IsNumber() || table.slot(key.Float()) == nil || key.Float() > float64(item) {
				t.RawSet(table, key, values[1])
			}
			values = values[2:]
		} else {
			table.array[item], values = values[0], values[1:]
			item++
		}
	}
	return table
}
