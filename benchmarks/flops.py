"""How much of one core's rate of matrix products an update reaches, alone and in a running system.

Only the products of the networks count as work. The core's rate is that of one thread, at the shape
that has the most of that work. NumPy's BLAS does not know every processor, so it is the better of
that and the library which TensorFlow uses.
"""

import collections
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import threadpoolctl

from benchmarks import bare, harness, like_for_like
from common.assembly import layers, resolving
from common.process import runtime

ROUNDS, SECONDS = 3, 8
# With no budget of steps, a run would take more of them for each update.
_USUAL_BUDGET = "stop.env_steps=1000000"
CASES = {  # The preset, if any, and the settings.
    "classic sac, width 64": like_for_like.sac_of_width(64),
    "classic sac, width 128": like_for_like.sac_of_width(128),
    "the default on Hopper": ("", "env.id=Hopper-v5", "env.slow=false", _USUAL_BUDGET),
}
_UPDATES = 2  # The default recipe trains its actor at every second one.
_PRODUCTS = 500

Shape = tuple[int, int, int]  # Rows, the side that is summed over, and columns.


def flops_by_shape(name: str, *settings: str) -> dict[Shape, float]:
    """Of one update. It runs op by op, and so without the padding that XLA is given."""
    chosen = resolving.resolve(layers.read(name or None, assignments=settings), {}, 60)
    import tensorflow as tf
    from tensorflow.python.framework import op_callbacks

    from learner.training.trainer import Trainer

    found: dict[Shape, float] = collections.defaultdict(float)

    def note(kind: str, inputs: Any, _attrs: Any, outputs: Any, *_: Any, **__: Any) -> None:
        if kind == "MatMul":
            rows, columns = outputs[0].shape
            shape = rows, math.prod(inputs[0].shape) // rows, columns
            found[shape] += 2 * math.prod(shape) / _UPDATES

    trainer = Trainer(chosen)
    items = [tf.ones(spec.shape, spec.dtype) for spec in trainer.item_specs]
    op_callbacks.add_op_callback(note)
    try:
        trainer.train(items, _UPDATES)
    finally:
        op_callbacks.remove_op_callback(note)
    return found


def rate_of(multiply: Callable[[], object], shape: Shape, seconds: float) -> float:
    """FLOP/s, where each call makes `_PRODUCTS` products of that shape."""
    multiply()
    began, calls = time.monotonic(), 0
    while time.monotonic() - began < seconds:
        multiply()
        calls += 1
    return 2 * math.prod(shape) * _PRODUCTS * calls / (time.monotonic() - began)


def blas_rate(shape: Shape, seconds: float) -> float:
    first, second = np.ones(shape[:2], np.float32), np.ones(shape[1:], np.float32)
    out = first @ second

    def multiply() -> None:
        for _ in range(_PRODUCTS):
            np.matmul(first, second, out)

    with threadpoolctl.threadpool_limits(1):
        return rate_of(multiply, shape, seconds)


def onednn_rate(shape: Shape, seconds: float) -> float:
    """In a compiled loop, where each product feeds the next. Each pair keeps the shape."""
    import tensorflow as tf

    @tf.function(jit_compile=True, autograph=False)
    def chain(first: tf.Tensor, second: tf.Tensor, back: tf.Tensor) -> tf.Tensor:
        return tf.while_loop(
            lambda _: True,
            lambda x: [x @ second @ back],
            [first],
            maximum_iterations=_PRODUCTS // 2,
        )[0]

    factors = tf.ones(shape[:2]), tf.eye(*shape[1:]), tf.eye(shape[2], shape[1])
    return rate_of(lambda: chain(*factors).numpy(), shape, seconds)


def main() -> None:
    runtime.load()
    runtime.use_cpu(1)
    results, findings = {}, []
    for case, experiment in CASES.items():
        work = flops_by_shape(*experiment)
        total, shape = sum(work.values()), max(work, key=work.__getitem__)
        rounds = [
            {
                "running": harness.rates(experiment[0], SECONDS, *harness.ENDLESS, *experiment[1:])[
                    "updates_per_second"
                ],
                "bare": bare.rate(SECONDS / 2, *experiment),
                "blas": round(max(blas_rate(shape, 0.5), onednn_rate(shape, 0.5))),
            }
            for _ in range(ROUNDS)
        ]
        results[case] = {"flops": total, "shape": shape, "rounds": rounds}
        running, alone, blas = (statistics.median(r[key] for r in rounds) for key in rounds[0])
        findings.append(
            f"{case}: {total / 1e6:.1f} MFLOP an update; BLAS does {blas / 1e9:.0f} GFLOP/s at "
            f"{shape}; running {running:.0f} updates/s ({running * total / blas:.0%}), "
            f"bare {alone:.0f} ({alone * total / blas:.0%})"
        )
    harness.keep("flops", results, findings)


if __name__ == "__main__":
    main()
