import tracemalloc

import tensorflow as tf


def test_eager_tensors_leave_nothing_behind():
    variable = tf.Variable([1.0, 2.0])
    variable.numpy()
    tracemalloc.start()
    for _ in range(5000):
        variable.numpy()
    kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/tensorflow/*")])
    tracemalloc.stop()
    assert len(kept.traces) < 1000  # Unplugged, each read leaves two blocks.
