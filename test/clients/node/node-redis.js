const { createCluster } = require('redis');
const { serve, logErrors } = require('./driver');

serve(async (_mode, ...addrs) => {
  const client = logErrors(createCluster({ rootNodes: addrs.map((addr) => ({ url: `redis://${addr}` })) }));
  await client.connect();
  const here = { longitude: 10, latitude: 50 };
  return {
    async useTypes() {
      await client.set('string', 'text');
      await client.hSet('hash', { field: 'value' });
      await client.rPush('list', ['a', 'b']);
      await client.sAdd('set', 'member');
      await client.zAdd('zset', { score: 1.5, value: 'member' });
      await client.xAdd('stream', '*', { field: 'entry' });
      await client.setBit('bitmap', 100, 1);
      await client.pfAdd('hll', ['a', 'b', 'c']);
      await client.geoAdd('geo', { ...here, member: 'place' });
      return [
        await client.get('string'),
        (await client.hGetAll('hash')).field,
        await client.lRange('list', 0, -1),
        await client.sMembers('set'),
        await client.zScore('zset', 'member'),
        (await client.xRange('stream', '-', '+'))[0].message.field,
        await client.bitCount('bitmap'),
        await client.pfCount('hll'),
        await client.geoSearch('geo', here, { radius: 1, unit: 'km' }),
        (await client.multi().incr('counter').incr('counter').exec())[1],
        await client.eval("return redis.call('GET', KEYS[1])", { keys: ['string'] }),
      ];
    },

    // Commands of one tick are pipelined.
    async pipeline(...keys) {
      const replies = await Promise.all(keys.flatMap((key) => [client.set(key, key), client.get(key)]));
      return replies.filter((_, i) => i % 2 === 1);
    },

    async scan() {
      const keys = [];
      for (const master of client.masters) {
        for await (const page of (await client.nodeClient(master)).scanIterator()) keys.push(...page);
      }
      return keys;
    },

    set: (key, value) => client.set(key, value),
    get: (key) => client.get(key),
  };
});
