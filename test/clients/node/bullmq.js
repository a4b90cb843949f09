const { setTimeout: sleep } = require('node:timers/promises');
const { Queue, QueueEvents, Worker } = require('bullmq');
const { Cluster } = require('ioredis');
const { serve, hostAndPort, logErrors } = require('./driver');

const concurrency = 48;
const jobsPerBulk = 100;

serve((name, ...addrs) => {
  const options = () => ({ connection: logErrors(new Cluster(addrs.map(hostAndPort))) });
  const queue = logErrors(new Queue(name, options()));
  const events = logErrors(new QueueEvents(name, options()));
  const ran = new Set();
  const process = async (job) => {
    if (job.attemptsMade < job.data.failures) throw new Error('not yet');
    ran.add(job.id);
    return { waited: Date.now() - job.timestamp, attempt: job.attemptsMade + 1 };
  };
  logErrors(new Worker(name, process, { ...options(), concurrency }));

  const run = async (data, jobOptions) => {
    await events.waitUntilReady();
    return (await queue.add('job', data, jobOptions)).waitUntilFinished(events);
  };

  // Jobs have their own ids, so that a bulk whose fate is unknown can be added again.
  const produce = async (first, end) => {
    for (let added = first; added < end; ) {
      const length = Math.min(jobsPerBulk, end - added);
      try {
        await queue.addBulk(Array.from({ length }, (_, i) => ({ name: 'job', data: {}, opts: { jobId: `job-${added + i}` } })));
        added += length;
      } catch (error) {
        console.error(String(error));
        await sleep(100);
      }
    }
  };

  return {
    // Returns how many ms the job waited.
    delay: async (ms) => (await run({}, { delay: Number(ms) })).waited,

    // Returns the attempt that succeeded.
    retry: async (failures) => (await run({ failures: Number(failures) }, { attempts: 10, backoff: 50 })).attempt,

    repeat: async (limit) => (await queue.upsertJobScheduler('tick', { every: 200, limit: Number(limit) })).id,

    // Returns at once, and adds the jobs meanwhile.
    produce: (first, end) => void produce(Number(first), Number(end)),

    ran: () => ran.size,
    completed: () => queue.getCompletedCount(),
    unfinished: () => queue.getJobCountByTypes('waiting', 'active', 'delayed', 'failed'),
  };
});
