"""A job whose blocks go on until a node that joined later has worked on one."""

import sys
import time

import ray

from angioray.engine.pipeline import run_blocks
from angioray.engine.pools import size_pool
from angioray.engine.session import connect


def node():
    return ray.get_runtime_context().get_node_id()


def work(*_):
    time.sleep(0.1)
    return node()


with connect() as cluster:
    head, first = node(), {each["NodeID"] for each in ray.nodes()}
    pool = size_pool(cluster, gpu=False)
    steps = lambda _: (node(), range(10)), lambda: work, lambda plan, done: {plan, *done, node()}
    for outcome in run_blocks(range(100), *steps, pool):
        if outcome.complete:
            sys.stderr.write("running\n")
            assert head not in outcome.result
            if outcome.result - first:
                sys.stderr.write("a new node worked\n")
                break
