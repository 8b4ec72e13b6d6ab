"""The real TPUStrategy over two cores that are not there. It can trace, but not run."""

import contextlib
from unittest import mock

import tensorflow as tf
from tensorflow.python.client import session
from tensorflow.python.tpu import tpu_system_metadata

from learner.training import strategy

_TASK = "/job:localhost/replica:0/task:0/device"


class _Resolver(tf.distribute.cluster_resolver.SimpleClusterResolver):
    def get_tpu_system_metadata(self):
        kinds = [("CPU", 0), ("TPU", 0), ("TPU", 1)]
        devices = [session._DeviceAttributes(f"{_TASK}:{k}:{n}", k, 0, 0) for k, n in kinds]
        return tpu_system_metadata.TPUSystemMetadata(2, 1, 2, None, devices)


@contextlib.contextmanager
def two_cores():
    with mock.patch("atexit.register"):
        yield strategy.on_tpu(_Resolver(tf.train.ClusterSpec({})))


def replicated_operations(graph):
    """The kinds of operation that would run on the TPU."""
    functions = graph.as_graph_def().library.function
    return {n.op for each in functions for n in each.node_def if "_tpu_replicate" in n.attr}
