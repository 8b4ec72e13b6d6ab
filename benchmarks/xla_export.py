"""Saves training calls as the XLA programs that a GPU would be given, for `xla_replay.py`.

Beside each program go a state, a batch of random rows, and what the CPU's trainer makes of them.
"""

import argparse
import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from common import flows
from common.algorithms.training import Training
from common.assembly import layers, resolving
from common.config.experiment import Experiment
from common.process import runtime

_HOPPER = ("", "env.id=Hopper-v5", "env.slow=false")
CASES = {  # The preset, if any, and the settings.
    "pendulum_sac": ("pendulum_sac",),
    "cartpole_ppo": ("cartpole_ppo",),
    "hopper": _HOPPER,
    "hopper_accelerated": (*_HOPPER, "learner.accelerated=true"),
    "lunarlander_accelerated": (
        "",
        "env.id=LunarLander-v3",
        "env.slow=false",
        "learner.accelerated=true",
    ),
    # XLA draws other noise from a seed than plain TensorFlow, which trains on images by default.
    "pixels_sac": ("pixels_sac", "learner.xla=true"),
    "atari_fast": ("atari_fast",),
    "atari_rainbow": ("atari_rainbow",),
}
# Adam's first step is the sign of the gradient, which any rounding can turn over.
_EARLIER_UPDATES = 4
UPDATES = 2  # That are compared. The default recipe trains its actor at every second one.


@contextlib.contextmanager
def as_on_a_gpu() -> Iterator[None]:
    """Leaves out the arithmetic that Chorus uses only on a CPU."""
    import tensorflow as tf

    from common.models import dense

    with (
        mock.patch.object(dense.Dense, "call", tf.keras.layers.Dense.call),
        mock.patch.object(Training, "on_cpu", False),
    ):
        yield


def random_items(chosen: Experiment, trainer: Any) -> list[Any]:
    import tensorflow as tf

    random, items = np.random.default_rng(0), []
    rows = tf.nest.flatten(flows.of(chosen).row_spec())
    for row, spec in zip(rows, trainer.item_specs, strict=True):
        if spec.dtype.is_floating:
            values = random.uniform(size=spec.shape)
        else:
            values = random.integers(0, getattr(row, "maximum", 2), spec.shape, endpoint=True)
        items.append(tf.constant(values, spec.dtype))
    return items


def without_copies(program: bytes) -> np.ndarray:
    """JAX compiles for a GPU through StableHLO, which has no copy. A reshape does the same."""
    from tensorflow.compiler.xla.service import hlo_pb2

    module = hlo_pb2.HloModuleProto.FromString(program)
    for computation in module.computations:
        for instruction in computation.instructions:
            if instruction.opcode == "copy":
                instruction.opcode = "reshape"
    return np.frombuffer(module.SerializeToString(), np.uint8)


def export(name: str, *settings: str) -> dict[str, Any]:
    import tensorflow as tf

    from learner.training.trainer import Trainer

    def trainer_with(*more: str) -> Any:
        given = layers.read(name or None, assignments=[*settings, *more])
        chosen = resolving.resolve(given, {}, 60)
        return chosen, Trainer(chosen)

    chosen, on_cpu = trainer_with()
    on_cpu.compile()
    staged = on_cpu.stage(random_items(chosen, on_cpu))
    each = chosen.config.learner.updates_per_call
    for _ in range(_EARLIER_UPDATES // UPDATES):
        on_cpu.train(staged, UPDATES)
    before = on_cpu.state()
    figures = on_cpu.train(staged, UPDATES)
    after = on_cpu.state()

    arguments, saved = (tf.constant(UPDATES), *staged), {}
    with as_on_a_gpu():
        _, other = trainer_with("learner.xla=true")
        other.restore(before)
        lowered = other.function.experimental_get_compiler_ir(*arguments)
        for precision, coarse in (("float32", False), ("default", True)):
            tf.config.experimental.enable_tensor_float_32_execution(coarse)
            saved[precision] = without_copies(lowered(stage="hlo_serialized"))
        header = lowered(stage="hlo").partition("\n")[0]
        traced = other.function.get_concrete_function(*arguments)

    variables = {id(variable.handle): variable for variable in traced.variables}
    inputs = [*arguments, *(variables.get(id(each), each) for each in traced.captured_inputs)]
    saved |= {f"input_{index}": each.numpy() for index, each in enumerate(inputs)}
    # Each is an output, and the input whose new value it is.
    updated = np.array(re.findall(r"\{(\d+)\}: \((\d+),", header), int)
    names = {id(variable): key for key, variable in other.variables.items()}
    trained = {id(variable) for variable in other.policies.variables if variable.trainable}
    for output, index in updated:
        if id(inputs[index]) in trained:
            saved[f"expected_{output}"] = after[names[id(inputs[index])]]
    return saved | {
        "updated": updated,
        "figures": list(figures.values()),
        "updates_per_call": each,
        "columns": len(staged),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="It gets a file for each case.")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    asked = parser.parse_args()
    asked.folder.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("MUJOCO_GL", "egl")  # The first case imports dm_control, for good.
    runtime.load()
    runtime.use_cpu(1)
    for case in asked.cases:
        np.savez_compressed(asked.folder / case, **export(*CASES[case]))


if __name__ == "__main__":
    main()
