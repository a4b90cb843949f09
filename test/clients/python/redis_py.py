import sys

from redis import Redis, RedisCluster, Sentinel
from redis.cluster import ClusterNode

from driver import serve


def connect(mode, *addrs):
    nodes = [(host, int(port)) for host, port in (addr.split(":") for addr in addrs)]
    if mode == "cluster":
        return RedisCluster(startup_nodes=[ClusterNode(*node) for node in nodes])
    if mode == "sentinel":
        return Sentinel(nodes).master_for("mymaster")
    return Redis(*nodes[0])


client = connect(*sys.argv[1:])


def use_types():
    client.set("string", "text")
    client.hset("hash", mapping={"field": "value"})
    client.rpush("list", "a", "b")
    client.sadd("set", "member")
    client.zadd("zset", {"member": 1.5})
    client.xadd("stream", {"field": "entry"})
    client.setbit("bitmap", 100, 1)
    client.pfadd("hll", "a", "b", "c")
    client.geoadd("geo", (10, 50, "place"))
    return [
        client.get("string"),
        client.hgetall("hash")[b"field"],
        b",".join(client.lrange("list", 0, -1)),
        b",".join(client.smembers("set")),
        client.zscore("zset", "member"),
        client.xrange("stream")[0][1][b"field"],
        client.bitcount("bitmap"),
        client.pfcount("hll"),
        b",".join(client.geosearch("geo", longitude=10, latitude=50, radius=1, unit="km")),
        client.pipeline(transaction=True).incr("counter").incr("counter").execute()[1],
        client.register_script("return redis.call('GET', KEYS[1])")(keys=["string"]),
    ]


def pipeline(*keys):
    pipe = client.pipeline(transaction=False)
    for key in keys:
        pipe.set(key, key).get(key)
    return pipe.execute()[1::2]


serve(useTypes=use_types, pipeline=pipeline, scan=lambda: list(client.scan_iter()), set=client.set, get=client.get)
