"""Runs the files of `benchmarks.xla_export` on JAX's first device, and prints the results as JSON.

It compares each program's results with those of Chorus on a CPU, and times it. It needs JAX 0.11,
and neither TensorFlow nor Chorus.

Usage: python benchmarks/xla_replay.py FILE ...
"""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import jax
import jax.extend
import numpy as np

ROUNDS, SECONDS = 3, 1.0


class Program:
    """A compiled training call, whose variables stay on the device between calls."""

    def __init__(self, saved: dict[str, np.ndarray], precision: str) -> None:
        device = jax.devices()[0]
        module = jax.extend.mlir.hlo_to_stablehlo(saved[precision].tobytes())
        options = jax.extend.backend.get_compile_options(1, 1)
        self._executable = device.client.compile_and_load(module, [device], options)
        count = sum(key.startswith("input_") for key in saved)
        inputs = [saved[f"input_{index}"] for index in range(count)]
        self._columns = inputs[1 : 1 + saved["columns"]]
        self._inputs = jax.device_put(inputs)
        self._updated = saved["updated"].tolist()

    def train(self, updates: int) -> list[Any]:
        """As a learner does, it copies the batch to the device and waits for the losses."""
        sent = jax.device_put([np.int32(updates), *self._columns])
        self._inputs[: len(sent)] = sent
        outputs = self._executable.execute(self._inputs)
        for output, index in self._updated:
            self._inputs[index] = outputs[output]
        if not np.asarray(outputs[0])[0]:
            raise FloatingPointError("A loss or a weight is not finite.")
        return outputs


def distance(found: np.ndarray, expected: np.ndarray) -> float:
    return float(f"{np.linalg.norm(found - expected) / np.linalg.norm(expected):.2g}")


def errors(program: Program, saved: dict[str, np.ndarray]) -> dict[str, float]:
    """Relative to the CPU's: of the losses and metrics, and of the change in the weights."""
    updates = int(saved["input_0"])
    outputs = program.train(updates)
    figures = np.asarray(outputs[0])[1 : 1 + len(saved["figures"])] / updates
    changes = [
        np.reshape([outputs[output], expected] - saved[f"input_{index}"], [2, -1])
        for output, index in saved["updated"]
        if (expected := saved.get(f"expected_{output}")) is not None
    ]
    return {
        "figures": distance(figures, saved["figures"]),
        "weights": distance(*np.concatenate(changes, 1)),
    }


def rate(program: Program, each: int) -> int:
    began, updates = time.monotonic(), 0
    while time.monotonic() - began < SECONDS:
        program.train(each)
        updates += each
    return round(updates / (time.monotonic() - began))


def measure(path: Path) -> dict[str, Any]:
    saved = dict(np.load(path))
    exact = errors(Program(saved, "float32"), saved)
    began = time.monotonic()
    program = Program(saved, "default")
    compile_seconds = round(time.monotonic() - began, 1)
    usual = errors(program, saved)
    rates = [rate(program, int(saved["updates_per_call"])) for _ in range(ROUNDS)]
    return {
        "errors": {"float32": exact, "default": usual},
        "compile_seconds": compile_seconds,
        "rates": rates,
        "updates_per_second": statistics.median(rates),
    }


def main() -> None:
    jax.config.update("jax_enable_x64", True)  # The counters have 64 bits.
    results = {"machine": f"{jax.devices()[0].device_kind}, through JAX {jax.__version__}"}
    for path in map(Path, sys.argv[1:]):
        results[path.stem] = measure(path)
        print(path.stem, results[path.stem], file=sys.stderr)
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
