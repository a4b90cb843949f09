const readline = require('node:readline');

// Answers the requests of driver_test.go with the methods of the object that connect returns.
exports.serve = async (connect) => {
  const methods = await connect(...process.argv.slice(2));
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [name, ...args] = JSON.parse(line);
    try {
      const result = await methods[name](...args);
      console.log(JSON.stringify({ result: [result].flat().map(String) }));
    } catch (error) {
      console.log(JSON.stringify({ error: error.stack }));
    }
  }
  process.exit();
};

exports.hostAndPort = (addr) => {
  const [host, port] = addr.split(':');
  return { host, port: Number(port) };
};

// Node.js ends a process in which an 'error' event has no listener.
exports.logErrors = (emitter) => emitter.on('error', (error) => console.error(String(error)));
