"""Starting TensorFlow quickly and quietly, and calling compiled functions cheaply."""

import contextlib
import gc
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from common import logs


@contextlib.contextmanager
def paused_gc() -> Iterator[None]:
    """For imports and tracing, which make millions of lasting objects and almost no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def load() -> None:
    """Imports TensorFlow, TF-Agents and Reverb. It runs no op, so forking stays safe."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # gRPC would send even loopback traffic to $https_proxy.
    bypass = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")  # noqa: SIM112
    os.environ["no_grpc_proxy"] = ",".join(filter(None, [bypass, "127.0.0.1,localhost"]))  # noqa: SIM112
    with paused_gc(), logs.silenced_stderr(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import reverb  # noqa: F401
        import tensorflow as tf
        import tf_agents  # noqa: F401
    tf.get_logger().setLevel("ERROR")


def has_started() -> bool:
    """Whether TensorFlow has run an op in this process. After that, its forks cannot use it."""
    if "tensorflow" not in sys.modules:
        return False
    from tensorflow.python.eager import context

    return bool(context.context()._initialized)


def use_cpu(threads: int) -> None:
    """Keeps this process's TensorFlow off every GPU, and sizes its thread pools."""
    import tensorflow as tf

    tf.config.set_visible_devices([], "GPU")
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)


def compiled(
    function: Callable[..., Any], specs: Sequence[Any], *, xla: bool = False
) -> Callable[..., Any]:
    """Traces `function` once, without AutoGraph, for positional arguments that match `specs`."""
    import tensorflow as tf

    # autograph=False alone still lets Keras convert each layer's `call`.
    plain = tf.autograph.experimental.do_not_convert(function)
    concrete = tf.function(plain, autograph=False, jit_compile=xla).get_concrete_function(*specs)
    captured = concrete.captured_inputs
    dtypes = [spec.dtype for spec in specs]

    def call(*arguments: Any) -> Any:
        # The public call matches its signature afresh each time, which costs more than a small
        # network does.
        tensors = [
            value if isinstance(value, tf.Tensor) else tf.constant(value, dtype)
            for value, dtype in zip(arguments, dtypes, strict=True)
        ]
        return concrete._call_flat(tensors, captured)

    return call
