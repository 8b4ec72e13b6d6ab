"""Loads a policy from a run's folder, or from an export's."""

import contextlib
import gc
import os
from collections.abc import Iterator

from chorus import namespace
from chorus.policy import Policy, Serve
from common.assembly import command_line
from common.process import runtime
from launch.results import stored_run


def load_policy(path: str | os.PathLike, policy: str | int | None = None) -> Policy:
    """Loads a trained policy into this process. It runs no Python code from the folder.

    Args:
        path: A run's folder, or one that `chorus export` wrote.
        policy: For a run: `"best"`, `"latest"` or a train step. By default the best, if any was
            scored.
    """
    with _building():
        return _load(path, policy)


@contextlib.contextmanager
def _building() -> Iterator[None]:
    try:
        with namespace.ours():
            yield
    finally:
        gc.unfreeze()  # Building freezes the heap, which only a role's own process may keep so.


def _load(path: str | os.PathLike, policy: str | int | None) -> Policy:
    runtime.load(tpu=True)  # The caller's process is theirs to keep off a TPU, or not.
    import tensorflow as tf

    from common.models import sessions
    from launch.results import exported, serving

    folder = command_line.run_folder(str(path))
    if description := exported.read(folder.root):
        model = tf.saved_model.load(str(folder.root))
        name = serving.MASKED if description.spaces.mask_optional else serving.DEFAULT
        state_size = description.outputs.get(serving.STATE, {"shape": [0]})["shape"][-1]
        specs = serving.input_specs(description.spaces, state_size)

        @tf.function(autograph=False)
        def serve(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
            return model.signatures[name](**dict(zip(specs, inputs, strict=True)))

        frozen = sessions.frozen(serve.get_concrete_function(*specs.values()))
        return Policy(frozen, description.spaces, description.train_steps, state_size)
    with stored_run.opened(folder) as stored:
        experiment = stored.experiment()
        weights = stored.choose(None if policy is None else str(policy)).weights

    def make(*, sampling: bool = True) -> tuple[Serve, int]:
        with _building():
            module = serving.build(experiment, weights, sampling=sampling)
            return sessions.frozen(module.serve), module.state_size

    greedy, state_size = make(sampling=False)
    return Policy(greedy, experiment.spaces, weights.train_step, state_size, make)
