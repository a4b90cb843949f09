const { Redis, Cluster } = require('ioredis');
const { serve, hostAndPort, logErrors } = require('./driver');

const modes = {
  cluster: (nodes) => new Cluster(nodes),
  plain: ([node]) => new Redis(node),
  sentinel: (sentinels) => new Redis({ sentinels, name: 'mymaster' }),
};

serve((mode, ...addrs) => {
  const client = logErrors(modes[mode](addrs.map(hostAndPort)));
  client.defineCommand('scriptedGet', { numberOfKeys: 1, lua: "return redis.call('GET', KEYS[1])" });
  return {
    async useTypes() {
      await client.set('string', 'text');
      await client.hset('hash', { field: 'value' });
      await client.rpush('list', 'a', 'b');
      await client.sadd('set', 'member');
      await client.zadd('zset', 1.5, 'member');
      await client.xadd('stream', '*', 'field', 'entry');
      await client.setbit('bitmap', 100, 1);
      await client.pfadd('hll', 'a', 'b', 'c');
      await client.geoadd('geo', 10, 50, 'place');
      return [
        await client.get('string'),
        (await client.hgetall('hash')).field,
        await client.lrange('list', 0, -1),
        await client.smembers('set'),
        await client.zscore('zset', 'member'),
        (await client.xrange('stream', '-', '+'))[0][1][1],
        await client.bitcount('bitmap'),
        await client.pfcount('hll'),
        await client.geosearch('geo', 'FROMLONLAT', 10, 50, 'BYRADIUS', 1, 'km'),
        (await client.multi().incr('counter').incr('counter').exec())[1][1],
        await client.scriptedGet('string'),
      ];
    },

    // In a cluster, ioredis keeps a pipeline to one node, so there is one for each hash tag.
    async pipeline(...keys) {
      const tagOf = (key) => key.slice(0, key.indexOf('}'));
      const values = new Map();
      for (const tag of new Set(keys.map(tagOf))) {
        const group = keys.filter((key) => tagOf(key) === tag);
        const replies = await group.reduce((p, key) => p.set(key, key).get(key), client.pipeline()).exec();
        group.forEach((key, i) => values.set(key, replies[2 * i + 1][1]));
      }
      return keys.map((key) => values.get(key));
    },

    async scan() {
      const nodes = mode === 'cluster' ? client.nodes('master') : [client];
      return (await Promise.all(nodes.map((node) => node.scanStream().toArray()))).flat(2);
    },

    set: (key, value) => client.set(key, value),
    get: (key) => client.get(key),
  };
});
