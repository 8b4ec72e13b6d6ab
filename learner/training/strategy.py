"""Where training runs: the CPU, one GPU, several under MirroredStrategy, or a TPU."""

import contextlib
import ctypes
import dataclasses
import logging
import os
from importlib import metadata
from typing import Any

import tensorflow as tf

from common.base.errors import Unavailable, UsageError
from common.process import machine, runtime

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Request:
    """What the flags ask for."""

    threads: int
    use_gpu: bool = False
    tpu: str | None = None
    cpu_devices: int = 1
    other_cores: frozenset[int] = frozenset()  # For all but TensorFlow's own threads.

    def __post_init__(self) -> None:
        asked = {
            "--use_gpu": self.use_gpu,
            "--tpu": self.tpu is not None,
            "--cpu_devices": self.cpu_devices > 1,
        }
        if len(given := [flag for flag, used in asked.items() if used]) > 1:
            raise UsageError(f"Give only one of {' and '.join(given)}.")


@dataclasses.dataclass(frozen=True)
class Devices:
    """One device needs no strategy, and then XLA can compile a whole call."""

    names: tuple[str, ...] = (runtime.HOST,)
    strategy: tf.distribute.Strategy | None = None

    def scope(self) -> contextlib.AbstractContextManager:
        """Variables made inside live on these devices."""
        return self.strategy.scope() if self.strategy else tf.device(self.names[0])

    def check_batch(self, batch_size: int) -> None:
        if batch_size % len(self.names):
            raise UsageError(
                f"algorithm.batch_size ({batch_size}) is split evenly over {self}. "
                f"Make it a multiple of {len(self.names)}."
            )

    @property
    def kind(self) -> str:
        return tf.DeviceSpec.from_string(self.names[0]).device_type

    def __str__(self) -> str:
        kind, count = self.kind, len(self.names)
        if count == 1:
            return "the CPU" if kind == "CPU" else f"1 {kind}"
        return f"{count} {kind} devices"


def acquire(request: Request) -> Devices:
    """Takes the devices, or refuses. Call it before the first TensorFlow op."""
    runtime.size_pools(request.threads)
    if request.tpu is not None:
        return _tpu(request.tpu)
    if request.use_gpu:
        return _gpus()
    runtime.hide_accelerators()
    if request.cpu_devices == 1:
        tf.config.list_logical_devices()  # Starts those threads, while they may have any core.
        machine.confine(request.other_cores)
        return Devices()
    split_cpu(request.cpu_devices)
    return mirrored("CPU")


def split_cpu(count: int) -> None:
    parts = [tf.config.LogicalDeviceConfiguration()] * count
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)


def mirrored(kind: str) -> Devices:
    names = tuple(device.name for device in tf.config.list_logical_devices(kind))
    if len(names) == 1:
        return Devices(names)
    # Its collective all-reduce goes through NCCL on GPUs, and round a ring on parts of the CPU.
    return Devices(names, tf.distribute.MirroredStrategy(names))


def find_gpus() -> list[tf.config.PhysicalDevice]:
    """Refuses to find none. It starts CUDA, which a process forked afterwards cannot use."""
    if not (gpus := tf.config.list_physical_devices("GPU")):
        raise Unavailable(
            f"--use_gpu: TensorFlow finds no GPU here. {_why_no_gpu()} "
            "To train on the CPU, leave the flag out."
        )
    return gpus


def _why_no_gpu() -> str:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES is {visible!r}, which hides them all. Unset it."
    if not _loads("libcuda.so.1"):
        return (
            "NVIDIA's driver, libcuda.so.1, is missing. Install it so that nvidia-smi lists the "
            "GPU, and give a container the GPU, as with `docker run --gpus=all`."
        )
    if not (_loads("libcudnn.so.8") or any(metadata.distributions(name="nvidia-cudnn-cu12"))):
        return f"CUDA is missing. Run: pip install 'tensorflow[and-cuda]=={tf.__version__}'."
    hidden = "" if visible is None else f" CUDA_VISIBLE_DEVICES is {visible!r}."
    return f"Its own messages, above, say why.{hidden}"


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _gpus() -> Devices:
    gpus = find_gpus()
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)
    details = tf.config.experimental.get_device_details(gpus[0])
    if notice := about_gpu(details.get("compute_capability") or (0, 0)):
        _log.warning("%s", notice)
    return mirrored("GPU")


def about_gpu(capability: tuple[int, int]) -> str:
    """The wheel's kernels stop at compute capability 8, and the driver compiles later ones."""
    if capability[0] > 9:
        return "TensorFlow is reported to fail on GPUs newer than an H100 or H200."
    if capability[0] == 9:
        return (
            "This GPU compiles TensorFlow's kernels at its first start, which can take half an "
            "hour. Allow for that in --deadline_seconds. Later starts use CUDA's cache."
        )
    return ""


def _tpu(name: str) -> Devices:
    # Checked first, because a resolver asks the cloud's metadata server about any other name.
    if not tf.config.list_physical_devices("TPU"):
        raise Unavailable(
            "--tpu: TensorFlow finds no TPU here. It needs a TPU VM whose chips no other process "
            "holds, and the TPU build of TensorFlow (see docs/guides/accelerators.md). "
            "To train on the CPU, leave the flag out."
        )
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(name)
        tf.config.experimental_connect_to_cluster(resolver, make_master_device_default=False)
        tf.tpu.experimental.initialize_tpu_system(resolver)
    except (ValueError, RuntimeError, ImportError, OSError, tf.errors.OpError) as error:
        raise Unavailable(
            f"--tpu={name} could not be started: {error}. For this VM's own, give --tpu=local."
        ) from None
    return on_tpu(resolver)


def on_tpu(resolver: Any) -> Devices:
    strategy = tf.distribute.TPUStrategy(resolver)
    return Devices(tuple(strategy.extended.worker_devices), strategy)
