"""Ways to spend less on TensorFlow's graphs, which are most of what the tests cost."""

import contextlib
import functools


def skip_stack_traces():
    """TensorFlow records the Python stack of each op, which takes a tenth of a trace."""
    from tensorflow.python.framework import ops

    ops._create_c_op = functools.partial(ops._create_c_op, extract_traceback=False)


@contextlib.contextmanager
def without_grappler():
    """Optimising a graph takes as long as tracing it, which a few calls never earn back."""
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})
