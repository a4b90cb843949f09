"""A Celery app. Run as a program, it queues jobs."""

import os

from celery import Celery
from redis import Redis

from driver import serve

url = os.environ["REDIS_URL"]
app = Celery("celery_jobs", broker=f"{url}/1", backend=f"{url}/2")
store = Redis.from_url(url)


@app.task(name="record")
def record(number):
    store.sadd("done", number)
    return number


def produce(count):
    """Returns the result of the last job."""
    for number in range(1, int(count) + 1):
        result = record.delay(number)
    return result.get()


if __name__ == "__main__":
    serve(produce=produce)
