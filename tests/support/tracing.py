"""Tracing is much of what the tests cost, so it goes without what only helps a debugger."""

import functools


def skip_stack_traces():
    """TensorFlow records the Python stack of each op, which takes a tenth of a trace."""
    from tensorflow.python.framework import ops

    ops._create_c_op = functools.partial(ops._create_c_op, extract_traceback=False)
