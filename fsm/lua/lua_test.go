package lua

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	fullBudget  = 1 << 30
	smallBudget = 1 << 24

	libraryHeader = "#!lua name=library\n"
	lockScript    = `if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) else return 0 end`
)

// fakeHost answers with its replies in turn, and records what it is asked.
type fakeHost struct {
	replies []string
	err     error
	calls   []string
	logged  []string
}

func (h *fakeHost) Call(args [][]byte, _ resp.Proto) ([]byte, error) {
	h.calls = append(h.calls, string(bytes.Join(args, []byte(" "))))
	if len(h.replies) == 0 {
		return []byte("+OK\r\n"), h.err
	}
	return []byte(h.replies[(len(h.calls)-1)%len(h.replies)]), h.err
}

func (h *fakeHost) Permits(args [][]byte) (bool, error) { return string(args[0]) == "get", h.err }

func (h *fakeHost) Log(_ int, text []byte) { h.logged = append(h.logged, string(text)) }

func invocation(t testing.TB, source string, host Host, budget int) *Invocation {
	script, err := Compile([]byte(source))
	require.NoError(t, err)
	return invoke(script, host, budget)
}

// invoke calls a script, or a library's function f, with the key k and the argument v.
func invoke(script *Script, host Host, budget int) *Invocation {
	return &Invocation{
		Script: script, Function: "f", Keys: [][]byte{[]byte("k")}, Args: [][]byte{[]byte("v")}, Budget: &budget, Host: host,
	}
}

func replyTo(t testing.TB, in *Invocation) string {
	out := resp.Writer{Proto: resp.RESP2}
	require.NoError(t, Run(in, &out))
	return string(out.Buf)
}

func eval(t testing.TB, source string) string {
	return replyTo(t, invocation(t, source, &fakeHost{}, fullBudget))
}

func TestLockScriptCallsItsCommands(t *testing.T) {
	host := &fakeHost{replies: []string{"$1\r\nv\r\n", ":1\r\n"}}
	assert.Equal(t, ":1\r\n", replyTo(t, invocation(t, lockScript, host, smallBudget)))
	assert.Equal(t, []string{"get k", "del k"}, host.calls)
	assert.Equal(t, ":0\r\n", eval(t, lockScript))
}

func bulk(s string) string { return "$" + strconv.Itoa(len(s)) + "\r\n" + s + "\r\n" }

func TestResultsThatGopherLuaGetsWrongAreRight(t *testing.T) {
	for source, want := range map[string]string{
		`local a,b=1,2 a,b=b,a return show(a,b)`:                                             "2|1",
		`local x=1 local function f() x=x+1 end pcall(error) f() return show(x)`:             "2",
		`local type=function(x) return type(x) end return type(1)`:                           "number",
		`return show(0.1+0.2, 1e15, 1700000000000*4096+1 ..'')`:                              "0.3|1e+15|6.9632e+15",
		`return show(tonumber('1e3'), '010'+0, math.huge)`:                                   "1000|10|inf",
		`return string.format('%d %5.1f %g %s %q', 3.7, 2, 1e6, 1, '\0')`:                    `3   2.0 1e+06 1 "\000"`,
		`return ('a\255'):upper() .. ('\200B'):lower()`:                                      "A\xff\xc8b",
		`return (('THE (quick) fox'):gsub('%f[%a]%a+', 'x'))`:                                "x (x) x",
		`return show(#{unpack({('x'):rep(7000):byte(1, -1)})})`:                              "7000",
		`return show(#table.concat({('x'):rep(3000):byte(1, -1)}))`:                          "9000",
		`local function f(n) return n>0 and 1+f(n-1) or 0 end return show(f(5000))`:          "5000",
		`local t={} return show(t, {}, t, type)`:                                             "table: 0x00000001|table: 0x00000002|table: 0x00000001|function: 0x00000003",
		`local r={} for k in pairs{z=1,'x',a=1,m=1} do r[#r+1]=k end return show(unpack(r))`: "1|z|a|m",
		`return show(next(bit), 0/0, -(0/0), nil)`:                                           "arshift|nan|nan|nil",
	} {
		assert.Equal(t, bulk(want), eval(t, show+source), source)
	}
}

func TestScriptsReachNothingOutside(t *testing.T) {
	for _, name := range strings.Fields("io package debug require dofile loadfile print module setfenv getfenv") {
		assert.Contains(t, eval(t, "return "+name), "nonexistent global variable '"+name+"'")
	}
	assert.Equal(t, bulk("clock|nil"), eval(t, show+"return show(next(os), next(os, 'clock'))"))
}

func TestNothingOutlivesARun(t *testing.T) {
	const probe = `return {cjson.encode(math.pi), math.random(1000), tostring({}), gcinfo(), os.clock()*1e9, true, #KEYS, ('x').y}`
	want := eval(t, probe)
	for _, source := range []string{
		`cjson.encode_number_precision(2)`, `math.randomseed(7)`, `tostring({})`, `redis.setresp(3)`, `KEYS[2]=1`,
		`getmetatable('').__index={y=1}`, `string.y=1`, `rawset(string,'y',1)`, `table.insert(string,1)`, `math=nil`,
		`local function f() return 1+f() end f()`,
	} {
		eval(t, source)
		assert.Equal(t, want, eval(t, probe), source)
	}

	library, err := CompileLibrary([]byte(libraryHeader + `local n=0 redis.register_function('f', function() n=n+1 return n end)`))
	require.NoError(t, err)
	for range 2 {
		assert.Equal(t, ":1\r\n", replyTo(t, invoke(library, &fakeHost{}, smallBudget)))
	}
}

func TestSuspendedCoroutinesEndWithTheRun(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	const start = `for i=1,10 do coroutine.wrap(function() coroutine.yield() end)() coroutine.create(function() end) end `
	assert.Equal(t, ":1\r\n", eval(t, start+`return 1`))
	assert.Contains(t, replyTo(t, invocation(t, start+`while true do end`, &fakeHost{}, smallBudget)), budgetExceeded)
}

func TestRandomNumbersFollowTheSeed(t *testing.T) {
	draw := func(seed uint64) string {
		in := invocation(t, `return math.random(1e9)`, &fakeHost{}, smallBudget)
		in.Seed = seed
		return replyTo(t, in)
	}
	assert.Equal(t, draw(1), draw(1))
	assert.NotEqual(t, draw(1), draw(1<<60))
}

// An outcome is all that replicas must agree on.
type outcome struct {
	calls []string
	left  int
}

func outcomeOf(t testing.TB, script *Script, budget int, out *resp.Writer) outcome {
	host := &fakeHost{}
	in := invoke(script, host, budget)
	assert.NoError(t, Run(in, out))
	return outcome{host.calls, *in.Budget}
}

// checkRepeatable runs a script as a leader, a follower and a replay would.
func checkRepeatable(t testing.TB, script *Script, budget int) {
	first, again, follower := resp.Writer{Proto: resp.RESP2}, resp.Writer{Proto: resp.RESP2}, resp.Writer{Proto: resp.RESP3}
	follower.Limit(0)
	want := outcomeOf(t, script, budget, &first)
	assert.Equal(t, want, outcomeOf(t, script, budget, &follower), "%s", script.Source)
	assert.Equal(t, want, outcomeOf(t, script, budget, &again), "%s", script.Source)
	assert.Equal(t, string(first.Buf), string(again.Buf), "%s", script.Source)
	assert.Empty(t, follower.Buf)

	size, err := resp.Length(first.Buf)
	assert.NoError(t, err, "%s", script.Source)
	assert.Len(t, first.Buf, size, "%s", script.Source)
}

func TestRunsAgreeWhateverRanBeforeOrBeside(t *testing.T) {
	var group sync.WaitGroup
	for _, source := range cases(t, "*.txt") {
		if script, err := Compile([]byte(source)); err == nil {
			group.Go(func() { checkRepeatable(t, script, smallBudget) })
			group.Go(func() { checkRepeatable(t, script, 1500) })
		}
	}
	group.Wait()
}

func FuzzScript(f *testing.F) {
	for _, source := range cases(f, "*.txt") {
		f.Add(source)
	}
	for _, source := range cases(f, "*.lib") {
		f.Add(libraryHeader + source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		for _, compile := range []func([]byte) (*Script, error){Compile, CompileLibrary} {
			if script, err := compile([]byte(source)); err == nil {
				checkRepeatable(t, script, 1<<20)
			} else {
				assert.ErrorAs(t, err, new(resp.Error))
			}
		}
	})
}

func TestHostErrorEndsTheScriptThroughAnyPcall(t *testing.T) {
	for _, source := range []string{
		`redis.pcall('a') redis.call('b')`,
		`pcall(pcall, redis.call, 'a') redis.call('b')`,
		`xpcall(function() redis.call('a') end, function() redis.call('b') end)`,
		`pcall(coroutine.resume, coroutine.create(function() pcall(redis.call, 'a') end)) redis.call('b')`,
	} {
		host, out := &fakeHost{err: errors.New("stop")}, resp.Writer{}
		assert.Same(t, host.err, Run(invocation(t, source, host, smallBudget), &out))
		assert.Equal(t, []string{"a"}, host.calls)
		assert.Empty(t, out.Buf)
	}
}

func TestPermissionsAndLogsGoToTheHost(t *testing.T) {
	host := &fakeHost{}
	source := `redis.log(redis.LOG_WARNING, 'a', 1) return {redis.acl_check_cmd('get'), redis.acl_check_cmd('set')}`
	assert.Equal(t, "*2\r\n:1\r\n$-1\r\n", replyTo(t, invocation(t, source, host, smallBudget)))
	assert.Equal(t, []string{"a 1"}, host.logged)

	host.err = resp.Error("ERR no such command")
	assert.Contains(t, replyTo(t, invocation(t, source, host, smallBudget)), "-ERR no such command script: ")
}

func TestCompilingReportsFlagsAndFunctions(t *testing.T) {
	script, err := Compile([]byte("#!lua flags=allow-stale,no-writes\nreturn 1"))
	require.NoError(t, err)
	assert.True(t, script.Shebang)
	assert.Equal(t, []string{"no-writes", "allow-stale"}, script.Flags.Names())

	script, err = CompileLibrary([]byte(libraryHeader + `redis.register_function('b', function() end)
		redis.register_function{function_name='a', description='d', flags={'allow-oom'}, callback=function() end}`))
	require.NoError(t, err)
	assert.Equal(t, "library", script.Library)
	assert.Equal(t, []Function{{Name: "b"}, {Name: "a", Description: "d", Flags: AllowOOM}}, script.Functions)
}

// cannedHost answers the lock script without allocating.
type cannedHost struct {
	fakeHost
	owner, one []byte
}

func (h *cannedHost) Call(args [][]byte, _ resp.Proto) ([]byte, error) {
	if args[0][0] == 'g' {
		return h.owner, nil
	}
	return h.one, nil
}

func BenchmarkLockScript(b *testing.B) {
	in := invocation(b, lockScript, &cannedHost{owner: []byte(bulk("v")), one: []byte(":1\r\n")}, 0)
	var out resp.Writer
	b.ReportAllocs()
	for b.Loop() {
		*in.Budget, out.Buf = fullBudget, out.Buf[:0]
		if err := Run(in, &out); err != nil {
			b.Fatal(err)
		}
	}
}

// Redis sends such a line break as it is, which leaves its reply malformed.
func TestLineBreaksInAnErrorBecomeSpaces(t *testing.T) {
	assert.Regexp(t, `^-ERR two lines script: \w+, on @user_script:1\.\r\n$`, eval(t, `error('two\nlines', 0)`))
}

func TestRareTypesOfRESP3PassThroughAScript(t *testing.T) {
	for _, reply := range []string{"(12345678901234567890\r\n", "=8\r\ntxt:a:\nb\r\n", "#t\r\n", "#f\r\n", ",nan\r\n"} {
		out := resp.Writer{Proto: resp.RESP3}
		in := invocation(t, `redis.setresp(3) return redis.call('x')`, &fakeHost{replies: []string{reply}}, smallBudget)
		require.NoError(t, Run(in, &out))
		assert.Equal(t, reply, string(out.Buf))
	}
}
