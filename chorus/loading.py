"""A trained policy as a function from one observation to one action."""

import gc
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from common import spaces
from common.assembly import command_line
from common.base.errors import UsageError
from common.environments import observations
from common.process import runtime
from common.spaces import MASK, Discrete, Spaces
from common.storage import records
from launch.results import stored_run


class Policy:
    """`policy(observation)` is the greedy action, as `env.step` takes it.

    A recurrent one remembers the episode so far: call `reset()` whenever the environment resets.
    """

    def __init__(
        self, serve: Callable[..., Any], described: Spaces, train_steps: int, state_size: int = 0
    ) -> None:
        from launch.results import serving

        self.train_steps = train_steps
        self._serve, self._spaces = serve, described
        self._specs = serving.input_specs(described)
        self._first_state = (
            {serving.STATE: np.zeros((1, state_size), np.float32)} if state_size else {}
        )
        self.reset()

    def reset(self) -> None:
        """Starts a new episode. It changes nothing for a policy that is not recurrent."""
        self._state = self._first_state

    def __call__(self, observation: Any, action_mask: Any = None) -> Any:
        """`action_mask` is for an environment that gives one in `info` or by `action_masks()`."""
        import tensorflow as tf

        described = self._spaces
        if described.mask_in_info:
            if action_mask is None and described.mask_optional:
                action_mask = np.ones(described.mask.shape, bool)
            elif action_mask is None:
                raise UsageError(f"This policy is masked. Also pass it info[{MASK!r}].")
            observation = {
                MASK: observations.mask_in({MASK: action_mask}),
                "observation": observation,
            }
        inputs = {}
        for (name, spec), (path, leaf) in zip(
            self._specs.items(), spaces.leaves(described.observation), strict=True
        ):
            try:
                value = observations.shaped(observations.pick(observation, path, name), leaf, name)
            except observations.NotInSpace as error:
                raise UsageError(
                    f"{error} Pass one observation, as the environment gives it."
                ) from None
            inputs[name] = tf.constant(value[None].astype(spec.dtype.as_numpy_dtype))
        outputs = self._serve(**inputs, **tf.nest.map_structure(tf.constant, self._state))
        self._state = {name: outputs[name] for name in self._state}
        action = outputs["action"].numpy()[0, ...]
        return int(action) if isinstance(described.action, Discrete) else np.array(action)


def load_policy(path: str | os.PathLike, policy: str | int | None = None) -> Policy:
    """From a run's folder, where `policy` is "best", "latest" or a step, or from an export's."""
    try:
        return _load(path, policy)
    finally:
        gc.unfreeze()  # Loading freezes the heap, which only a role's own process may keep so.


def _load(path: str | os.PathLike, policy: str | int | None) -> Policy:
    runtime.load(tpu=True)  # The caller's process is theirs to keep off a TPU, or not.
    import tensorflow as tf

    from launch.results import exported, serving

    folder = command_line.run_folder(str(path))
    if description := records.read(folder.root / exported.DESCRIPTION, exported.Description):
        model = tf.saved_model.load(str(folder.root))
        name = serving.MASKED if description.spaces.mask_optional else serving.DEFAULT
        return Policy(
            lambda **inputs: model.signatures[name](**inputs),
            description.spaces,
            description.train_steps,
            description.outputs.get(serving.STATE, {"shape": [0]})["shape"][-1],
        )
    with stored_run.opened(folder) as stored:
        experiment, weights = (
            stored.experiment(),
            stored.choose(None if policy is None else str(policy)).weights,
        )
    module = serving.build(experiment, weights)
    return Policy(
        lambda **inputs: module.serve(*inputs.values()),
        experiment.spaces,
        weights.train_step,
        module.state_size,
    )
