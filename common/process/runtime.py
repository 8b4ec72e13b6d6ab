"""Starting TensorFlow quickly and quietly."""

import contextlib
import functools
import gc
import os
import sys
import warnings
from collections.abc import Iterator

from common.portable import registries
from common.process import logs, stack

# Reverb's dataset ops have no other kernel. Named in full, since a TPU's job can be remote.
HOST = "/job:localhost/replica:0/task:0/device:CPU:0"
_LOG_LEVEL, _FATAL_ONLY = "TF_CPP_MIN_LOG_LEVEL", "3"
_LIBTPU = "/lib/libtpu.so"

_accelerator_expected = False


def expect_accelerator() -> None:
    """Call it before `load`. Drivers, ptxas, cuDNN and libtpu say why they fail only in logs."""
    global _accelerator_expected
    _accelerator_expected = True
    if os.environ.get(_LOG_LEVEL, _FATAL_ONLY) == _FATAL_ONLY:  # A parent of ours may have set it.
        os.environ[_LOG_LEVEL] = "0"
    # The driver's default has too little room for all of TensorFlow's compiled PTX.
    os.environ.setdefault("CUDA_CACHE_MAXSIZE", str(4 << 30))


def quietly() -> contextlib.AbstractContextManager:
    """Hides TensorFlow's notices, which mean nothing to someone who trains on the CPU."""
    return contextlib.nullcontext() if _accelerator_expected else logs.silenced_stderr()


@contextlib.contextmanager
def paused_gc() -> Iterator[None]:
    """For imports and tracing, which make millions of lasting objects and almost no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def keep_off_tpu() -> None:
    """One process at a time can hold a TPU, and a TPU build of TensorFlow takes it at import."""
    os.environ["TPU_LOAD_LIBRARY"] = "0"
    os.environ.pop("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", None)


@functools.cache
def check_stack() -> None:
    """Refuses if an install has broken what `load` imports. It imports none of that here."""
    if stack.is_the_tpus():  # TF-Agents needs Keras 2, which TensorFlow 2.16 takes from tf-keras.
        os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
    else:
        stack.check(lambda: _load(tpu=False))


def load(*, tpu: bool = False) -> None:
    """Imports TensorFlow, TF-Agents and Reverb. It runs no op, so forking stays safe."""
    check_stack()
    _load(tpu=tpu)


def _load(*, tpu: bool) -> None:
    if not tpu:
        keep_off_tpu()
    elif os.path.exists(_LIBTPU):  # Through PJRT, which is all that a v5e or later has.
        os.environ.setdefault("NEXT_PLUGGABLE_DEVICE_USE_C_API", "true")
        os.environ.setdefault("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", _LIBTPU)
    os.environ.setdefault(_LOG_LEVEL, _FATAL_ONLY)
    # By itself TensorFlow uses oneDNN, which is much faster at convolutions, on few processors.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # gRPC would send even loopback traffic to $https_proxy.
    bypass = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")  # noqa: SIM112
    os.environ["no_grpc_proxy"] = ",".join(filter(None, [bypass, "127.0.0.1,localhost"]))  # noqa: SIM112
    with paused_gc(), quietly(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import reverb  # noqa: F401
        import tensorflow as tf
        from tensorflow.python import pywrap_tfe

        registries.specs("gym")  # Its notice would get past the silence, in a notebook.
        _import_tf_agents()
    tf.get_logger().setLevel("ERROR")
    pywrap_tfe.TFE_Py_SetEagerTensorProfiler(_TensorLeakPlug())
    _mend_proxies()


def _import_tf_agents() -> None:
    """Without its optional suites, of which it imports each in turn until one fails.

    With OpenCV installed it would get as far as dm_control, and settle on a renderer that needs a
    screen. Anyone may still import a suite later.
    """
    first = "tf_agents.environments.suite_atari"
    sys.modules.setdefault(first, None)  # type: ignore[arg-type]
    try:
        import tf_agents  # noqa: F401
    finally:
        if sys.modules[first] is None:
            del sys.modules[first]


class _TensorLeakPlug:
    """On Python 3.11, TensorFlow 2.15 never frees the space set aside for a tensor's attributes.

    That is 40 bytes a tensor, or gigabytes a day for a learner. Dropping the empty `__dict__` of
    each new tensor frees it.
    """

    def created(self, tensor: object) -> None:
        if not tensor.__dict__:
            del tensor.__dict__


class _ProxyDict:
    """The `__dict__` that wrapt's proxies have when they run without its C extension."""

    __slots__ = ()
    __wrapped__: object

    @property
    def __dict__(self) -> dict:  # type: ignore[override]
        return self.__wrapped__.__dict__


def _mend_proxies() -> None:
    """Lets TensorFlow trace with typing-extensions 4.6 and later.

    TensorFlow wraps a module's dicts and tuples in wrapt's C proxies, whose inherited `__dict__`
    raises TypeError. Those versions read it, through `inspect.getattr_static`, whenever TensorFlow
    checks a value against a Protocol. WRAPT_DISABLE_EXTENSIONS would come too late for a caller
    that has imported wrapt. A class's `__dict__` cannot be assigned, so it comes from a new base.
    """
    from tensorflow.python.trackable import data_structures

    for proxy in (data_structures._DictWrapper, data_structures._TupleWrapper):
        if _ProxyDict not in proxy.__bases__:
            proxy.__bases__ = (_ProxyDict, *proxy.__bases__)


def keep_reads_before_updates() -> None:
    """Turns off Grappler's dependency optimiser in this process.

    With it, in TensorFlow 2.15 and without XLA, one loss now and then sees weights that the same
    update has already moved for another.
    """
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"dependency_optimization": False})


def has_started() -> bool:
    """Whether TensorFlow has run an op in this process. After that, its forks cannot use it."""
    if "tensorflow" not in sys.modules:
        return False
    from tensorflow.python.eager import context

    return bool(context.context()._initialized)


def use_cpu(threads: int) -> None:
    hide_accelerators()
    size_pools(threads)


def hide_accelerators() -> None:
    import tensorflow as tf

    tf.config.set_visible_devices(tf.config.list_physical_devices("CPU"))


def size_pools(threads: int) -> None:
    import tensorflow as tf
    import threadpoolctl

    threadpoolctl.threadpool_limits(threads)  # NumPy's BLAS, and any OpenMP.
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
