"""An executor that runs in this process, as `cluster.in_process=true` does, and lets a test see and interrupt it."""

import itertools
from contextlib import contextmanager

from deceptray.cluster.in_process import InProcessExecutor
from deceptray.config import schema


class Watch(InProcessExecutor):
    """Counts model loads and tasks, lists the shards, and calls a hook before each piece of work."""

    def __init__(self):
        super().__init__(schema.Cluster(in_process=True))
        self.loads, self.tasks, self.shards = 0, 0, []
        self.before_shard = self.before_task = self.before_call = lambda *_: None

    def map_shards(self, make_worker, payloads, pool):
        def announced():
            for name, payload in payloads:
                self.before_shard(name)
                yield name, payload

        for name, receipt in super().map_shards(make_worker, announced(), pool):
            self.shards.append(name)
            yield name, receipt

    def map_tasks(self, calls, memory):
        for call in calls:
            self.before_task()
            self.tasks += 1
            yield from super().map_tasks([call], memory)

    @contextmanager
    def actor(self, make_worker, pool):
        self.loads += 1
        with super().actor(make_worker, pool) as worker:

            def call(*arguments):
                self.before_call(*arguments)
                return worker(*arguments)

            yield call


def interrupt_after(count):
    """A hook that presses Ctrl-C once it has been called this many times."""
    calls = itertools.count()

    def hook(*_):
        if next(calls) == count:
            raise KeyboardInterrupt

    return hook
