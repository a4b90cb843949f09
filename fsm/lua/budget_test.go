package lua

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// endless are scripts that would take time or memory without bound.
var endless = []string{
	`while true do end`,
	`repeat until false`,
	`for i=2,1,0 do end`,
	`local function f() return f() end f()`,
	`while true do pcall(function() while true do end end) end`,
	`while true do xpcall(error, error) end`,
	`while true do pcall(function() return x end) end`,
	`local function f() return 1+f() end while true do pcall(f) end`,
	`while true do coroutine.resume(coroutine.create(function() while true do end end)) end`,
	`local f=coroutine.wrap(function() while true do coroutine.yield() end end) while true do f() end`,
	`while true do coroutine.wrap(function() coroutine.yield() end)() end`,
	`local s,p=('a'):rep(4000),('a?'):rep(4000) while true do coroutine.wrap(function() s:find(p) coroutine.yield() end)() end`,
	`local s='x' while true do s=s..s end`,
	`return ('x'):rep(2^31-1)`,
	`local t={} for i=1,1e12 do t[i]=i end`,
	`local t={} for i=1,1e12 do t[-i]=i end`,
	`local t={} for i=1,1e12 do t['k'..i]=i end`,
	`local t while true do t={t} end`,
	`local f while true do local g=f f=function() return g end end`,
	`local function f(...) return f(1,...) end f()`,
	`local t={} table.insert(t,-2^31,1)`,
	`local t={} while true do table.insert(t,1,1) end`,
	`local t={} for i=1,1e4 do t[i]=-i end while true do table.sort(t) end`,
	`local t={} for i=1,1e4 do t[i]=1 end for i=1,1e4 do t[i]=nil end while true do next(t) end`,
	`while true do unpack({},1,7000) end`,
	`local a,b=('x'):rep(1e6),('x'):rep(1e6) while a==b and a<=b do end`,
	`local k,t=('x'):rep(1e6),{1,a=1,b=1,c=1,d=1,e=1,f=1,g=1,h=1,i=1} while not t[k] do end`,
	`local s=('1'):rep(1e4) while true do tonumber(s) end`,
	`while true do tonumber('4.9e-324') end`,
	`while true do tostring({}) end`,
	`while true do local x=math.sin(1)+1.1^0.3+math.fmod(1e300,3) end`,
	`return ('a'):rep(40):find(('a*'):rep(40)..'b')`,
	`return ('a'):rep(1e6):find(('a'):rep(1e5)..'b',1,true)`,
	`return ('('):rep(1e6):find('%b()')`,
	`local s=('x'):rep(1e5) return s:gsub('.',s)`,
	`while true do string.format('%99.99f',1e308) end`,
	`while true do string.format('%.30e %5d',1.1,1) end`,
	`local t={} for i=1,60 do t={t,t} end return cjson.encode(t)`,
	`local t={} for i=1,16 do t={t,t,t,t,t,t,t,t} end return cmsgpack.pack(t)`,
	`local t={} t[1]=t t[2]=t return t`,
	`local s='['..('[],'):rep(1e4)..'1]' while true do cjson.decode(s) end`,
	`cjson.encode_sparse_array(false,0) return cjson.encode({[2^31-1]=1})`,
	`local s,t=('a=a '):rep(1e3),{} while true do t[#t+1]=loadstring(s) end`,
	`local s=('('):rep(900) while true do loadstring(s) end`,
	`load(function() return ' ' end)`,
	`while true do cjson.new() end`,
	`while true do redis.call('ping') end`,
	`while true do redis.sha1hex('x') end`,
	`while true do redis.log(redis.LOG_WARNING,'x') end`,
}

func TestEndlessScriptsEndWithinTheirBudget(t *testing.T) {
	for _, source := range endless {
		in := invocation(t, source, &fakeHost{}, smallBudget)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		reply := replyTo(t, in)
		runtime.ReadMemStats(&after)
		assert.True(t, strings.HasPrefix(reply, "-"+budgetExceeded), "%s: %.100s", source, reply)
		assert.Negative(t, *in.Budget)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(2*smallBudget), source)
	}
}

func TestBudgetErrorSaysWhereTheScriptWas(t *testing.T) {
	in := invocation(t, "local x=1\nwhile true do end", &fakeHost{}, smallBudget)
	assert.Equal(t, "-"+budgetExceeded+" script: "+in.Script.SHA+", on @user_script:2.\r\n", replyTo(t, in))
}

// spendingHost takes the whole budget for a command.
type spendingHost struct {
	fakeHost
	budget *int
}

func (h *spendingHost) Call(args [][]byte, proto resp.Proto) ([]byte, error) {
	*h.budget -= smallBudget
	return h.fakeHost.Call(args, proto)
}

func (h *spendingHost) Permits([][]byte) (bool, error) {
	*h.budget -= smallBudget
	return true, nil
}

func TestCheckingPermissionsDrawsOnTheBudget(t *testing.T) {
	host := &spendingHost{}
	in := invocation(t, `return redis.acl_check_cmd('get', 'k')`, host, smallBudget)
	host.budget = in.Budget
	assert.Contains(t, replyTo(t, in), budgetExceeded)
}

func TestCommandsDrawOnTheSameBudget(t *testing.T) {
	host := &spendingHost{}
	in := invocation(t, `redis.pcall('a') redis.pcall('b')`, host, smallBudget)
	host.budget = in.Budget
	assert.Contains(t, replyTo(t, in), budgetExceeded)
	assert.Equal(t, []string{"a"}, host.calls)
}

func TestLargeRealWorkUsesLittleOfTheBudget(t *testing.T) {
	for _, source := range []string{
		`local t={} t[67000000]=1 return 1`,
		`local ids={} for i=1,7000 do ids[i]='bull:queue:'..i end redis.call('del',unpack(ids)) return 1`,
		`for i=1,5000 do
			local job=cmsgpack.unpack(cmsgpack.pack({id=i,name='mail',opts={attempts=3,delay=1000}}))
			redis.call('hset','bull:queue:'..job.id,'name',job.name,'opts',cjson.encode(job.opts))
		end return 1`,
	} {
		assert.Equal(t, ":1\r\n", replyTo(t, invocation(t, source, &fakeHost{}, fullBudget/20)), source)
	}
}

func TestDeepRecursionIsAnErrorOfTheScript(t *testing.T) {
	for source, want := range map[string]string{
		`local function f() return 1+f() end f()`:                                               "stack overflow",
		`local function f() return ` + strings.Repeat("not ", 900) + `f() end f()`:              "stack overflow",
		`local function f() ('x'):gsub('.',f) end f()`:                                          "C stack overflow",
		`local function f() local _,e=coroutine.resume(coroutine.create(f)) error(e,0) end f()`: "C stack overflow",
		`return ('a'):rep(1e4):find(('a?'):rep(1e4))`:                                           "pattern too complex",
		`cjson.decode_max_depth(1e9) cjson.decode(('['):rep(1e6))`:                              "too many nested",
		`cjson.encode_max_depth(1e9) local t={} t[1]=t cjson.encode(t)`:                         "excessive nesting",
		`cmsgpack.unpack(('\145'):rep(1e6))`:                                                    "stack overflow",
		`local t={} t[1]=t return t`:                                                            "reached lua stack limit",
	} {
		assert.Contains(t, eval(t, source), want, "%.80s", source)
	}
}

func TestCompilingIsBounded(t *testing.T) {
	for _, open := range []string{"(", "{", "- ", "not ", "a..", "a^", "a+", "a.", "a[", "function() return ", "a and "} {
		_, err := Compile([]byte("return " + strings.Repeat(open, 10_000) + "a"))
		assert.ErrorContains(t, err, "too many syntax levels", open)
	}
	_, err := Compile([]byte(strings.Repeat("local a ", 201)))
	assert.ErrorContains(t, err, "main function has more than 200 local variables")

	_, err = Compile([]byte(strings.Repeat(" ", MaxSourceBytes)))
	require.NoError(t, err)
	_, err = Compile([]byte(strings.Repeat(" ", MaxSourceBytes+1)))
	assert.ErrorContains(t, err, "the source is longer than")

	_, err = CompileLibrary([]byte(libraryHeader + "while true do end"))
	assert.ErrorContains(t, err, "FUNCTION LOAD timeout")
}

func TestLongFlatSourceIsNotDeep(t *testing.T) {
	chain := "local a=1 if a==0 then " + strings.Repeat("elseif a==-1 then ", 5000) + "end "
	assert.Equal(t, ":5001\r\n", eval(t, chain+strings.Repeat("a=a-(-1) ", 5000)+"return a"))
}

type panickingHost struct{ fakeHost }

func (*panickingHost) Call([][]byte, resp.Proto) ([]byte, error) { panic("a bug") }

func TestAPanicInACommandLeavesNothingForTheNextScript(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	in := invocation(t, `tostring({}) coroutine.wrap(function() coroutine.yield() end)() pcall(redis.call,'x')`, &panickingHost{}, smallBudget)
	require.PanicsWithValue(t, "a bug", func() { replyTo(t, in) })
	assert.Contains(t, eval(t, `return tostring({})`), "0x00000001")
}
