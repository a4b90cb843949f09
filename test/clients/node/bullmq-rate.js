// For test/bench: adds jobs while a worker completes them, and prints the jobs a second.
const { Queue, Worker } = require('bullmq');
const { Cluster } = require('ioredis');
const { hostAndPort } = require('./driver');

const [addr, jobs, concurrency] = [process.argv[2], ...process.argv.slice(3).map(Number)];
const [prefix, name] = ['bench:bull', '{jobs}'];
const jobsPerBulk = 100;

async function main() {
  const connection = new Cluster([hostAndPort(addr)]);
  const queue = new Queue(name, { connection, prefix });
  await queue.obliterate({ force: true });
  const worker = new Worker(name, async () => {}, { connection, prefix, concurrency });
  await worker.waitUntilReady();
  const finished = new Promise((resolve, reject) => {
    let completed = 0;
    worker.on('completed', () => ++completed === jobs && resolve()).on('error', reject);
  });

  const start = performance.now();
  for (let left = jobs; left > 0; left -= jobsPerBulk) {
    await queue.addBulk(Array.from({ length: Math.min(left, jobsPerBulk) }, () => ({ name: 'job', data: {} })));
  }
  await finished;
  console.log((1000 * jobs) / (performance.now() - start));

  await worker.close();
  await queue.obliterate({ force: true });
  process.exit();
}

main();
