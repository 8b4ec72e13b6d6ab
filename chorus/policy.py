"""A trained policy as a function from observations to actions."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from chorus import namespace
from common import spaces
from common.base.errors import UsageError
from common.environments import describe, masks, observations
from common.portable import groups
from common.spaces import AGENT, MASK, Discrete, Spaces
from common.specs import turns
from common.specs.memory import Memory
from common.specs.rows import EXTREME

Serve = Callable[..., Any]  # Takes an export's inputs in order, and returns its outputs by name.
_UNMASKED = (
    "This policy was trained without an action mask, so it cannot obey this one. Train on an "
    "environment that gives the mask."
)


class Policy:
    """A trained policy. `load_policy` returns it, and calling it gives an action.

    A recurrent policy remembers the episode so far, so call `reset` whenever the environment
    resets. Observations that do not fit the space, or that hold a NaN, raise `ChorusError`.

    Attributes:
        train_steps: The updates that it had been trained for.
    """

    def __init__(
        self,
        serve: Serve,
        described: Spaces,
        train_steps: int,
        state_size: int = 0,
        make_sampler: Callable[[], tuple[Serve, int]] | None = None,
    ) -> None:
        with namespace.ours():
            from common.models import specs
            from launch.results import serving

        self.train_steps = train_steps
        self._spaces, leaves = described, described.policy_leaves
        inputs = zip(serving.input_specs(described).items(), leaves, strict=True)
        self._parts = [
            (name, spec.dtype.as_numpy_dtype, path, leaf, describe.source(described, path))
            for (name, spec), (path, leaf) in inputs
        ]
        self._actions = {name: leaf for name, (_, leaf) in specs.named_actions(described).items()}
        self._grouped = bool(described.agents and described.agents.groups)
        self._state_name, self._seed_name = serving.STATE, serving.SEED
        self._ways, self._make_sampler = {True: (serve, state_size)}, make_sampler
        self._random = np.random.default_rng()
        self.reset()

    def __call__(
        self,
        observation: Any,
        action_mask: Any = None,
        *,
        deterministic: bool = True,
        agent: Any = None,
    ) -> Any:
        """Returns the action for one observation, as `env.step` takes it.

        Args:
            observation: As the environment gives it.
            action_mask: The mask, if the environment gives one in `info` or by `action_masks()`.
            deterministic: By default it takes the best action. With False it explores, with
                fresh noise at each step. Only a policy from a run's folder can do that.
            agent: In a run with several agents, the name of the one that acts. A recurrent policy
                keeps a memory for each.
        """
        rows = self._with_agents([observation], [agent])
        arrays = self._act(rows, [action_mask], None, deterministic, "one")
        return self._one_action(arrays, 0, rows[0])

    def batch(
        self,
        observations: Any,
        action_masks: Any = None,
        *,
        episode_starts: Any = None,
        deterministic: bool = True,
        agents: Any = None,
    ) -> Any:
        """Returns an array with an action for each of many observations, in one call.

        For a Dict or Tuple of actions, it returns a dict or tuple of such arrays. If the
        agents' spaces differ, it takes a list and returns one.

        Args:
            observations: A list of observations, or their arrays stacked along a first axis, as
                a Gymnasium vector environment gives them.
            action_masks: A mask for each, if the environment gives them apart.
            episode_starts: A flag for each, which is true at an episode's first observation. A
                recurrent policy keeps a memory for each place in the batch, and clears it then.
            deterministic: As for a single observation.
            agents: In a run with several agents, a list with the name of one for each observation.
                A recurrent policy needs each to keep its place, so if agents come and go, call it
                for one at a time.
        """
        space: Any = self._spaces.without_mask().observation
        boxed = self._spaces.agents and self._spaces.agents.boxed
        space = None if self._grouped else space.spaces["observation"] if boxed else space
        rows = _unstacked(observations, space)
        names = [None] * len(rows) if agents is None else _unstacked(agents, None)
        flags = [None] * len(rows) if action_masks is None else _unstacked(action_masks, None)
        starts = None if episode_starts is None else np.ravel(episode_starts).astype(bool)
        for name, each in (("action_masks", flags), ("episode_starts", starts), ("agents", names)):
            if each is not None and len(each) != len(rows):
                raise UsageError(f"There are {len(rows)} observations, but {len(each)} {name}.")
        if rows:
            rows = self._with_agents(rows, names)
            arrays = self._act(rows, flags, starts, deterministic, "batch")
        else:
            arrays = [np.zeros((0, *leaf.shape), leaf.dtype) for leaf in self._actions.values()]
        if self._grouped:
            return [self._one_action(arrays, *each) for each in enumerate(rows)]
        return spaces.pack(self._spaces.own_action, arrays)

    def reset(self, seed: int | None = None) -> None:
        """Starts a new episode: a recurrent policy forgets what it has seen.

        Args:
            seed: Makes the samples that follow repeatable.
        """
        self._memories: dict[tuple[str, int], Memory] = {}
        if seed is not None:
            self._random = np.random.default_rng(seed)

    def _one_action(self, arrays: list[np.ndarray], index: int, seen: Any) -> Any:
        parts = (
            int(each[index]) if isinstance(leaf, Discrete) else np.array(each[index, ...])
            for each, leaf in zip(arrays, self._actions.values(), strict=True)
        )
        action = spaces.pack(self._spaces.own_action, parts)
        return turns.own_part(self._spaces, action, seen[AGENT]) if self._grouped else action

    def _with_agents(self, rows: list, names: list) -> list:
        if (agents := self._spaces.agents) is None:
            if any(name is not None for name in names):
                raise UsageError("This policy is from a run with one agent. Name no agent.")
            return rows
        for row, name in zip(rows, names, strict=True):
            if str(name) not in agents.names:
                known = ", ".join(agents.names)
                raise UsageError(
                    f"Name the agent that acts, one of {known:.300}, not {name!r:.80}."
                )
            if not (agents.boxed or agents.groups or isinstance(row, Mapping)):
                raise UsageError(
                    "Pass one agent's observation, as the environment gives it: a dict."
                )
        indices = (agents.names.index(str(name)) for name in names)
        return [
            turns.of_observation(self._spaces, *each) for each in zip(rows, indices, strict=True)
        ]

    def _act(
        self, rows: list, action_masks: list, starts: Any, deterministic: bool, use: str
    ) -> list[np.ndarray]:
        """The leaves of the actions."""
        serve, size = self._way(bool(deterministic))
        inputs = self._inputs(rows, action_masks, use)
        if size:  # Sampling shares the greedy policy's memory, unless it needs another.
            if (use, size) not in self._memories:
                self._memories[use, size] = Memory(self._spaces, len(rows), size, exported=True)
            if len(memory := self._memories[use, size]) != len(rows):
                raise UsageError(
                    f"This policy remembers a batch of {len(memory)}, and got {len(rows)}. Call "
                    "reset() before the size changes."
                )
            inputs[self._state_name] = memory.recall(list(inputs.values()), starts)
        if not deterministic:
            inputs[self._seed_name] = self._random.integers(2**31, size=2, dtype=np.int32)
        outputs = serve(*inputs.values())
        if size:
            memory.keep(outputs[self._state_name])
        return [outputs[name] for name in self._actions]

    def _way(self, deterministic: bool) -> tuple[Serve, int]:
        if deterministic not in self._ways:
            if self._make_sampler is None:
                raise UsageError("An export cannot sample. Load the policy from the run's folder.")
            self._ways[deterministic] = self._make_sampler()
        return self._ways[deterministic]

    def _inputs(self, rows: list, action_masks: list, use: str) -> dict[str, np.ndarray]:
        described, inputs = self._spaces, {}
        if described.mask_in_info:
            rows = [
                {MASK: self._mask(m, row), "observation": row}
                for row, m in zip(rows, action_masks, strict=True)
            ]
        elif described.mask is None and any(map(_forbids, action_masks)):
            raise UsageError(_UNMASKED)
        for name, dtype, path, leaf, source in self._parts:
            try:
                values = _stacked(rows, path, leaf, name)
                _check_values(values, leaf, source)
            except observations.NotInSpace as error:
                advice = "one observation" if use == "one" else "a list of observations, each"
                raise UsageError(f"{error} Pass {advice} as the environment gives it.") from None
            inputs[name] = values.astype(dtype)
        checked = described.mask_checked and described.mask is not None
        if checked and (why := masks.misread(described, inputs[MASK])):
            raise UsageError(why)
        return inputs

    def _mask(self, mask: Any, row: Any) -> Any:
        if (agents := self._spaces.agents) and agents.groups:  # Not every group need have one.
            own = groups.mask_of(turns.own_observation(self._spaces, row), {MASK: mask})
            counts = np.bincount(turns.flag_groups(self._spaces), minlength=agents.group_count)
            mask = groups.mask(own, agents.groups[row[AGENT]], counts.tolist())
        if mask is not None:
            return masks.in_info({MASK: mask})
        if not self._spaces.mask_optional:
            raise UsageError(f"This policy is masked. Also pass it info[{MASK!r}].")
        return np.ones(self._spaces.mask.shape, bool)


def _forbids(mask: Any) -> bool:
    flags = masks.in_info({MASK: mask})
    return flags is not None and not flags.all()


def _stacked(rows: list, path: spaces.Path, leaf: spaces.Leaf, name: str) -> np.ndarray:
    """One leaf of all the rows. Only if they do not stack as they are is each looked at."""
    with contextlib.suppress(KeyError, IndexError, TypeError, ValueError):
        parts = [] if isinstance(leaf, spaces.Padded) else rows
        for key in path:
            parts = [each[key] for each in parts]
        values = np.asarray(parts)
        if values.dtype.kind in "biuf" and values.shape == (len(rows), *leaf.shape):
            return values
    each_row = (observations.pick(row, path, name, leaf) for row in rows)
    return np.stack([observations.shaped(each, leaf, name) for each in each_row])


def _check_values(values: np.ndarray, leaf: spaces.Leaf, name: str) -> None:
    """The network would answer these too, with an action that means nothing."""
    if not np.abs(values, dtype=np.float64).max() < EXTREME:
        raise UsageError(f"The {name} holds a NaN, or 1e19 or more, so no action fits it.")
    if leaf.stored_dtype.kind != "f":
        for value in values:
            observations.stored(value, leaf, name)


def _unstacked(value: Any, space: spaces.Space | None) -> list:
    """The members of a batch: a sequence of them, or a nest of arrays with a first axis."""
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        keys = [key for key in space.spaces if key in value]
        rows = _zipped([_unstacked(value[key], space.spaces[key]) for key in keys])
        return [dict(zip(keys, row, strict=True)) for row in rows]
    if isinstance(space, spaces.Tuple) and isinstance(value, tuple):
        parts = dict(space.items())  # Long text has no space.
        return _zipped([_unstacked(each, parts.get(place)) for place, each in enumerate(value)])
    if isinstance(value, list | tuple):
        return list(value)
    if not np.ndim(value):
        raise UsageError(
            "A batch is a list, or an array with a first axis. For one, call the policy."
        )
    return list(np.asarray(value))


def _zipped(parts: list[list]) -> list[tuple]:
    if len(set(map(len, parts))) != 1:
        raise UsageError(
            "The batch lacks parts, or they differ in length. Give each one row an observation."
        )
    return list(zip(*parts, strict=True))
