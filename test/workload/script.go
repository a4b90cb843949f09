package workload

import (
	"slices"
	"strconv"
	"strings"
)

// These use two keys and two arguments, and give Redis's replies whatever the keys hold.
var luaScripts = []string{
	`if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return redis.call('set', KEYS[1], ARGV[1], 'NX')`,
	`local n = redis.call('incrby', KEYS[1], #ARGV[1]) if n > 20 then redis.call('rename', KEYS[1], KEYS[2]) end return {n, n / 2, tostring(n / 8)}`,
	`redis.call('rpush', KEYS[1] .. ':list', ARGV[1], ARGV[2]) return redis.call('blmove', KEYS[1] .. ':list', KEYS[2] .. ':list', 'left', 'right', 0)`,
	`return {redis.pcall('blpop', KEYS[1] .. ':list', 0), redis.pcall('hset', KEYS[2], ARGV[1], ARGV[2]), redis.pcall('nothing')}`,
	`redis.call('set', KEYS[1], ARGV[1]) redis.call('lpush', KEYS[1], ARGV[2]) redis.call('del', KEYS[1])`,
	`redis.call('select', 1) redis.call('set', KEYS[1], ARGV[1]) return redis.call('type', KEYS[2])`,
	`redis.setresp(3) return {redis.call('get', KEYS[1]), redis.call('exists', KEYS[1], KEYS[2]), redis.call('ping'), redis.call('echo', ARGV[1])}`,
	"#!lua\nreturn redis.call('append', KEYS[1], redis.sha1hex(ARGV[1]):sub(1, 2))",
	"#!lua flags=no-writes\nreturn {redis.call('mget', KEYS[1], KEYS[2]), redis.pcall('del', KEYS[1]), redis.pcall('publish', 'c', 'm')}",
}

// These do what only the log can make the same on every replica.
var racyLuaScripts = []string{
	`local t = redis.call('time') return redis.call('set', KEYS[1], t[1] .. t[2] .. math.random(1000), 'PX', math.random(500))`,
	`for i = 1, 8 do redis.call('sadd', KEYS[1], ARGV[1] .. math.random(99)) end
	 return redis.call('rpush', KEYS[2] .. ':list', redis.call('spop', KEYS[1]), redis.call('spop', KEYS[1]), redis.call('srandmember', KEYS[1]))`,
	`local t = {} for i = 1, 9 do t[ARGV[1] .. math.random(99)] = i end t[{}] = 10 t[type] = 11
	 local order = {} for _, i in pairs(t) do order[#order + 1] = i end
	 return redis.call('set', KEYS[1], table.concat(order) .. tostring({}) .. cjson.encode({a = 1, b = 2, c = ARGV[2]}))`,
}

// relayScript runs the commands in its arguments, each after its length, and stores a digest of
// their replies. So a replica whose scripts see other replies ends in another state.
const relayScript = `local at, replies = 1, {}
while ARGV[at] do
	local n = math.max(tonumber(ARGV[at]), 1)
	replies[#replies + 1] = redis.pcall(unpack(ARGV, at + 1, math.min(at + n, #ARGV)))
	at = at + n + 1
end
return redis.call('set', KEYS[1], redis.sha1hex(cmsgpack.pack(replies)))`

var _ = register(Family{
	Name: "script", Type: "string", With: []string{"strings"},
	Ops: []Op{
		{10, func(g *Gen) string {
			scripts := luaScripts
			if !g.HasOracle() && g.Chance(40) {
				scripts = racyLuaScripts
			}
			return Words(g.OneOf("EVAL", "EVAL", "EVAL", "EVAL_RO"), g.OneOf(scripts...), "2", g.Key(), g.Key(), g.Int(0, 3), g.Value())
		}},
		{5, func(g *Gen) string {
			if g.HasOracle() {
				return Words("EVALSHA", strings.Repeat("0", g.N(39, 40)), g.Counted(g.Key))
			}
			return Words("EVAL", relayScript, "1", g.Key(), g.Some(g.foreignCommand))
		}},
	},
	Rules: Rules{"eval": evalRule, "eval_ro": evalRule},
	Scripts: []string{`
		EVAL "return redis.call('set', ARGV[1] .. '7', 'v')" 1 {t}a {t}job:
		EVAL "return redis.call('get', '{t}job:7')" 0
		EVAL "return {KEYS, ARGV}" 1 {t}a b
		EVAL "return 1" -1
		EVAL "return 1" 2 {t}a
		EVAL "return 1" one
		EVALSHA short one
		FCALL absent one
		EVAL "return redis.call('get')" 0
		EVAL "return redis.call('object', 'nothing')" 0
		EVAL "return redis.call('multi')" 0
		EVAL "return redis.call('eval', 'return 1', 0)" 0
		EVAL "return redis.call('ping', 1, 2)" 0
		EVAL "return redis.call('select', 16)" 0
		EVAL "return redis.call('dbsize')" 0
		EVAL "return redis.call('keys', '*')" 0
		EVAL "return redis.call('xread', 'block', 0, 'streams', KEYS[1], '$')" 1 {t}s
		EVAL "return redis.call('publish', 'channel', 'message')" 0
		EVAL "return redis.acl_check_cmd('get', 'k')" 0
		EVAL "return redis.acl_check_cmd('nothing')" 0
		EVAL_RO "return redis.call('pfcount', KEYS[1])" 1 {t}a
		EVAL_RO "#!lua\nreturn 1" 0
		EVAL "return redis.call('flushdb')" 0`,
	},
})

// foreignCommand returns the length and the words of a command of any other family in the stream.
func (g *Gen) foreignCommand() string {
	other := *g
	other.family = g.owners[g.Rand.IntN(len(g.owners))]
	if other.family == g.family {
		return Words("2", "GET", g.AnyKey())
	}
	words := other.family.Ops[g.Rand.IntN(len(other.family.Ops))].Build(&other)
	if RuleFor(splitWords(words)).Skip {
		return Nothing
	}
	return Words(strconv.Itoa(len(splitWords(words))), words)
}

// evalRule leaves out damage to the script, and keys that a standalone Redis would let it mix.
func evalRule(c Command) Rule {
	racy := c.Arg(1) == relayScript || slices.Contains(racyLuaScripts, c.Arg(1))
	untagged := slices.ContainsFunc(c.Keys(), func(key []byte) bool { return !strings.HasPrefix(string(key), HashTag) })
	return Rule{Racy: racy, Skip: untagged || (!racy && !slices.Contains(luaScripts, c.Arg(1)))}
}
