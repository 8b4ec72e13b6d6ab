"""Starting TensorFlow quickly and quietly."""

import contextlib
import gc
import os
import sys
import warnings
from collections.abc import Iterator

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
        from tensorflow.python import pywrap_tfe
    tf.get_logger().setLevel("ERROR")
    pywrap_tfe.TFE_Py_SetEagerTensorProfiler(_TensorLeakPlug())


class _TensorLeakPlug:
    """On Python 3.11, TensorFlow 2.15 never frees the space set aside for a tensor's attributes.

    That is 40 bytes a tensor, or gigabytes a day for a learner. Dropping the empty `__dict__` of
    each new tensor frees it.
    """

    def created(self, tensor: object) -> None:
        if not tensor.__dict__:
            del tensor.__dict__


def has_started() -> bool:
    """Whether TensorFlow has run an op in this process. After that, its forks cannot use it."""
    if "tensorflow" not in sys.modules:
        return False
    from tensorflow.python.eager import context

    return bool(context.context()._initialized)


def use_cpu(threads: int) -> None:
    """Keeps TensorFlow off every GPU, and sizes this process's thread pools."""
    import tensorflow as tf
    import threadpoolctl

    threadpoolctl.threadpool_limits(threads)  # NumPy's BLAS, and any OpenMP.
    tf.config.set_visible_devices([], "GPU")
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
