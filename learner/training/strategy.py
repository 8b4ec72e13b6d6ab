"""Where training runs: the CPU, one GPU, several under MirroredStrategy, or a TPU."""

import contextlib
import dataclasses
import os
from typing import Any

import tensorflow as tf

from common.base.errors import UsageError
from common.process import machine, runtime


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
    # The default is NCCL, which only GPUs have.
    reduction = tf.distribute.ReductionToOneDevice() if kind == "CPU" else None
    return Devices(names, tf.distribute.MirroredStrategy(names, reduction))


def find_gpus() -> list[tf.config.PhysicalDevice]:
    """Refuses to find none. It starts CUDA, which a process forked afterwards cannot use."""
    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hidden = "" if visible is None else f" CUDA_VISIBLE_DEVICES is {visible!r}."
        raise UsageError(
            f"--use_gpu: TensorFlow finds no GPU here.{hidden} Check that nvidia-smi lists one, "
            f"and run: pip install 'tensorflow[and-cuda]=={tf.__version__}'. "
            "To train on the CPU, leave the flag out."
        )
    return gpus


def _gpus() -> Devices:
    for gpu in find_gpus():
        tf.config.experimental.set_memory_growth(gpu, True)
    return mirrored("GPU")


def _tpu(name: str) -> Devices:
    # Checked first, because a resolver asks the cloud's metadata server about any other name.
    if not tf.config.list_physical_devices("TPU"):
        raise UsageError(
            "--tpu: TensorFlow finds no TPU here. It needs a TPU VM, and the TPU build of "
            f"TensorFlow {tf.__version__} (see docs/accelerators.md). "
            "To train on the CPU, leave the flag out."
        )
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(name)
        tf.config.experimental_connect_to_cluster(resolver, make_master_device_default=False)
        tf.tpu.experimental.initialize_tpu_system(resolver)
    except (ValueError, RuntimeError, ImportError, OSError, tf.errors.OpError) as error:
        raise UsageError(
            f"--tpu={name} could not be started: {error}. For this VM's own, give --tpu=local."
        ) from None
    return on_tpu(resolver)


def on_tpu(resolver: Any) -> Devices:
    strategy = tf.distribute.TPUStrategy(resolver)
    return Devices(tuple(strategy.extended.worker_devices), strategy)
