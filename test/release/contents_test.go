package release

// contents are written and checked once for each PART. A line with an arrow is a check, with the
// words of its reply. Every sample must pass every check, so a new kind of data needs a list of its
// own, for the samples that have it. Deadlines are in the year 2500.
const contents = `
SET PART:text "two words"
GET PART:text -> two words
INCRBY PART:number -42
GET PART:number -> -42
SET PART:binary "\x00\xff" PXAT 16725225600001
BITFIELD_RO PART:binary GET u16 0 -> 255
PEXPIRETIME PART:binary -> 16725225600001
PEXPIRETIME PART:text -> -1
SETBIT PART:bitmap 8000 1
BITPOS PART:bitmap 1 -> 8000
SET PART:deleted x
DEL PART:deleted
EXISTS PART:deleted -> 0

HSET PART:hash a 1 b 2
HPEXPIREAT PART:hash 16725225600002 FIELDS 1 b
HMGET PART:hash a b -> 1 2
HPEXPIRETIME PART:hash FIELDS 2 a b -> -1 16725225600002
RPUSH PART:list a 1 b
LRANGE PART:list 0 -1 -> a 1 b
SADD PART:integers 3 1 2
SMEMBERS PART:integers -> 1 2 3
SADD PART:set a b
SORT_RO PART:set ALPHA -> a b
ZADD PART:zset 1.5 a -inf b
ZRANGE PART:zset 0 -1 WITHSCORES -> b -inf a 1.5
GEOADD PART:geo 13.361389 38.115556 Palermo
GEOHASH PART:geo Palermo -> sqc8b49rny0
PFADD PART:sparse a b c
PFCOUNT PART:sparse -> 3
BF.RESERVE PART:bloom 0.001 2
BF.MADD PART:bloom a b c
BF.MEXISTS PART:bloom a b c absent -> 1 1 1 0
BF.INFO PART:bloom FILTERS -> 2

XADD PART:stream 1-1 f a
XADD PART:stream 2-1 f b g c
XADD PART:stream 3-1 f d
XADD PART:stream 4-1 f e
XGROUP CREATE PART:stream workers 0
XREADGROUP GROUP workers one COUNT 2 STREAMS PART:stream >
XREADGROUP GROUP workers two COUNT 1 STREAMS PART:stream >
XACK PART:stream workers 1-1
XDEL PART:stream 1-1
XRANGE PART:stream - + -> 2-1 f b g c 3-1 f d 4-1 f e
XPENDING PART:stream workers -> 2 2-1 3-1 one 1 two 1
XREADGROUP GROUP workers one STREAMS PART:stream > -> PART:stream 4-1 f e

EVAL "for i=1,600 do redis.call('hset',KEYS[1],'f'..i,i) redis.call('sadd',KEYS[2],'m'..i) redis.call('zadd',KEYS[3],i,'m'..i) end" 3 {PART}hash {PART}set {PART}zset
EVAL "for i=1,3000 do redis.call('rpush',KEYS[1],'e'..i) redis.call('pfadd',KEYS[2],i) end" 2 {PART}list {PART}dense
HPEXPIREAT {PART}hash 16725225600003 FIELDS 1 f7
EVAL_RO "for i=1,600 do assert(redis.call('hget',KEYS[1],'f'..i)==i..'') end return redis.call('hlen',KEYS[1])" 1 {PART}hash -> 600
EVAL_RO "for i=1,600 do assert(redis.call('sismember',KEYS[1],'m'..i)==1) end return redis.call('scard',KEYS[1])" 1 {PART}set -> 600
EVAL_RO "for i=1,600 do assert(redis.call('zscore',KEYS[1],'m'..i)==i..'') end return redis.call('zcard',KEYS[1])" 1 {PART}zset -> 600
EVAL_RO "local l=redis.call('lrange',KEYS[1],0,-1) for i=1,#l do assert(l[i]=='e'..i) end return #l" 1 {PART}list -> 3000
HPEXPIRETIME {PART}hash FIELDS 2 f6 f7 -> -1 16725225600003
OBJECT ENCODING {PART}hash -> hashtable
OBJECT ENCODING {PART}set -> hashtable
OBJECT ENCODING {PART}zset -> skiplist
OBJECT ENCODING {PART}list -> quicklist
PFCOUNT {PART}dense -> 3005
STRLEN {PART}dense -> 12304

MULTI
RPUSH both PART
EXEC
SELECT 15
SET PART:text "in the last database"
SELECT 0
LRANGE both 0 -1 -> saved logged
DBSIZE -> 37
SELECT 15 -> OK
GET PART:text -> in the last database
DBSIZE -> 2
SELECT 0 -> OK

FUNCTION LOAD "#!lua name=PART\nredis.register_function('PART_get', function(keys) return redis.call('get', keys[1]) end)"
FCALL PART_get 1 PART:number -> -42
ACL SETUSER PART on >PART-password ~PART:* +get +echo
ACL DRYRUN PART GET other -> User PART has no permissions to access the 'other' key
AUTH PART PART-password -> OK
GET PART:number -> -42
RESET -> RESET
`

// scriptContents are in no backup, as an RDB file holds no scripts.
const scriptContents = `
SCRIPT LOAD "return 'PART'"
EVALSHA d49b18d4c7bc70fa4751ecbe71ee8dc717040f59 0 -> saved
EVALSHA 52ba46d6e15eaa8ab0ada8851fd032fb009aee4d 0 -> logged
`

const (
	savedSetting    = "CONFIG SET slowlog-max-len 77"
	loggedSetting   = "CONFIG SET set-max-intset-entries 99"
	settingContents = `
CONFIG GET slowlog-max-len -> slowlog-max-len 77
CONFIG GET set-max-intset-entries -> set-max-intset-entries 99
`
)
