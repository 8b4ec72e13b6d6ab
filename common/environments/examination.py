"""What an environment is really like: its spaces, values, mask and speed, and what copies share."""

import contextlib
import dataclasses
import math
import statistics
import time
import traceback
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import msgspec
import numpy as np

from common import spaces
from common.bare import games, layers
from common.base.errors import ChorusError, UsageError
from common.config.sections import Env
from common.environments import (
    competition,
    describe,
    factory,
    families,
    goals,
    observations,
    remote,
    repeatability,
    scales,
    wrappers,
)
from common.process import descendants, interpreter
from common.spaces import MASK, Box, Spaces

_RESET_ATTEMPTS = _STEP_ERRORS = 3
_TIMED_STEPS, _MOST_STEPS, _STEPS_SECONDS = 20, 200, 0.3
_FEWEST_REPEATED, _REPEAT_SECONDS = 3, 0.1


@dataclasses.dataclass(frozen=True)
class Probe:
    id: str
    spaces: Spaces
    reward_threshold: float | None
    large_values: bool  # Some observations are far from the size that networks like.
    defaults: Mapping[str, Mapping[str, Any]]  # Its family's.
    max_episode_steps: int | None = None
    truncated_after: int | None = None  # Steps, if episodes were seen to be cut off at one length.
    has_reset: bool = False
    step_seconds: float | None = None
    disturbed: bool = False  # By another copy in the same process.
    running_figures: str = ""  # The wrappers that keep them, for a message.
    competitive: bool = False
    has_goals: bool = False  # Which can be relabelled.
    info_keys: tuple[str, ...] = ()  # Those that any user would want logged.
    warnings: tuple[str, ...] = ()
    complete: bool = False
    imports: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Loaded late.

    def warning(self, text: str) -> "Probe":
        known = text in self.warnings
        return self if known else dataclasses.replace(self, warnings=(*self.warnings, text))


def findings(settings: Env, *, timed: bool = False) -> Iterator[Probe]:
    """What is known after each stage: making it, a reset, some steps, and a second copy."""
    spared = descendants.of()
    with warnings.catch_warnings(), contextlib.ExitStack() as copies:
        warnings.simplefilter("ignore")
        settings = dataclasses.replace(settings, id=families.exact_id(settings))
        interpreter.tell("hide_warnings")
        families.warn_if_raw(settings)
        try:
            for found in _stages(settings, copies, timed):
                yield found
            yield dataclasses.replace(found, complete=True)
        finally:
            with descendants.ended_after(spared):
                copies.close()


def _stages(settings: Env, copies: contextlib.ExitStack, timed: bool) -> Iterator[Probe]:
    env = copies.enter_context(contextlib.closing(make(settings)))
    described, (family, _) = describe.describe(env), families.find(settings)
    facts = wrappers.facts(env)
    agents = spaces.Agents(*facts.agents) if facts.agents else None
    described = msgspec.structs.replace(described, agents=agents)
    found = Probe(
        settings.id,
        describe.with_frames(described, env, facts.stacked_frames),
        _threshold(env),
        scales.has_large_bounds(env, described),
        family.defaults,
        getattr(env.spec, "max_episode_steps", None),
        running_figures=" and ".join(facts.running_figures),
        info_keys=tuple(f"{games.RETURNS}.{name}" for name in (agents.names if agents else ())),
    )
    for path in describe.text_in(env.observation_space):
        name = describe.place(described.own_path(path))
        found = found.warning(
            f"The {name} is text, so it is left out, and the policy never sees it."
        )
    yield found
    if (first := _reset(env)) is None:
        return
    # A family's own tasks are known to be sound, so they are only timed.
    users_own = family.users_own or facts.wrapped
    look = _Look(env, dataclasses.replace(found, has_reset=True), *first)
    yield look.found
    # A reset tells too little if it has no info, as in the old gym, or integers that may be zeros.
    stepped_before = timed or facts.old_gym or _has_integers(look.found.spaces)
    if users_own or stepped_before:
        look.step(_MOST_STEPS if users_own else _TIMED_STEPS, hide_mask=not stepped_before)
    found = look.with_scales() if users_own else look.found
    # That stands if the simulator is too slow for the next stage.
    yield dataclasses.replace(found, has_goals=facts.has_reward_method and goals.fit(found.spaces))
    yield (found := _with_kind(env, found, settings, facts))
    if not users_own or factory.worker_index_kwarg(settings):
        return
    with contextlib.suppress(Exception):  # The actors report an environment that fails.
        unnamed = not found.running_figures and facts.wrapped
        if unnamed and repeatability.wrapper_remembers(env, lambda: make(settings)):
            found = dataclasses.replace(found, running_figures="One of its wrappers")
    if settings.isolated is None:
        # That stands if a second copy crashes, hangs or cannot be made.
        yield dataclasses.replace(found, disturbed=True)
        try:
            other = copies.enter_context(contextlib.closing(make(settings)))
        except Exception:
            return
        affordable = int(_REPEAT_SECONDS / max(found.step_seconds or 0, 1e-6))
        steps = max(min(affordable, look.steps), _FEWEST_REPEATED)
        pair = (factory.prepared(each, found.spaces) for each in (env, other))
        disturbed = repeatability.is_disturbed(next(pair), next(pair), found.spaces, steps)
        found = dataclasses.replace(found, disturbed=disturbed)
    yield found


def _with_kind(env: gymnasium.Env, found: Probe, settings: Env, facts: layers.Facts) -> Probe:
    """With what it takes some play to know of a game, or of a task with goals."""
    env = factory.prepared(env, found.spaces)
    if found.spaces.agents and settings.competitive is None:
        if (opposed := competition.is_competitive(env, found.spaces)) is None:
            opposed = facts.turn_based
            found = found.warning(
                f"Random play earned no reward in {found.id}, so whether its agents compete is a "
                "guess. Set env.competitive to true or false."
            )
        return dataclasses.replace(found, competitive=opposed)
    usable, warning, tells_success = goals.examine(env, found.spaces)
    keys = (*found.info_keys, *[goals.SUCCESS] * tells_success)
    found = dataclasses.replace(found, has_goals=usable, info_keys=keys)
    return found.warning(f"{found.id}: {warning}") if warning else found


def make(settings: Env, *, rendered: bool = False) -> gymnasium.Env:
    """`factory.make`, with the usual slips explained."""
    try:
        return factory.make(settings, rendered=rendered)
    except interpreter.Died as error:
        raise ChorusError(f"{settings.id} could not be made. {error}") from None
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise UsageError(f"{settings.id} needs a package that is missing: {error}") from None
    except ChorusError:
        raise
    except Exception as error:
        if "Gym is incompatible" in str(error) or "must inherit from the gymnasium" in str(error):
            raise UsageError(
                f"{settings.id} is not a gymnasium.Env. "
                "Register it with chorus.register_environment."
            ) from None
        if not settings.kwargs and not settings.worker_index_kwarg:
            raise
        cause = traceback.format_exception_only(error)[-1].split(" was raised from")[0].strip()
        raise UsageError(f"{settings.id} does not take these env.kwargs. {cause}") from None


def _threshold(env: Any) -> float | None:
    spec = env.spec or getattr(getattr(env, "env", None), "spec", None)
    threshold = getattr(spec, "reward_threshold", None)
    return None if threshold is None else float(threshold)


def _reset(env: gymnasium.Env) -> tuple[Any, Any] | None:
    for seed in range(_RESET_ATTEMPTS):
        try:
            result = env.reset(seed=seed)
        except TypeError as error:
            if "unexpected keyword argument" in str(error):
                raise UsageError(
                    f"{error}. Give it the form reset(self, *, seed=None, options=None)."
                ) from None
        except Exception:
            continue
        else:
            if not (
                isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)
            ):
                raise UsageError("The environment's reset must return (observation, info).")
            return result
    return None


def _has_integers(described: Spaces) -> bool:
    boxes = [leaf for _, leaf in spaces.leaves(described.observation) if isinstance(leaf, Box)]
    return any(np.dtype(box.dtype).kind != "f" for box in boxes)


class _Look:
    """Takes in each observation: a mask beside it, values beyond its types, and its scale."""

    def __init__(self, env: gymnasium.Env, found: Probe, observation: Any, info: Any) -> None:
        self._env, self.found, self._ranges, self.steps = env, found, scales.Ranges(), 0
        if (mask := observations.mask_in(info)) is not None:
            self._add_mask(mask)
        elif self._takes_a_mask() and (method := layers.mask_method(env)):
            self._try_mask("action_masks()", method, hidden=True)
            if self.found.spaces.mask_in_info:
                self._env, info = wrappers.with_mask(env), {MASK: method()}
        self._last = observation, info
        try:
            self._see(first=True)
        except observations.NotInSpace as error:
            raise self._refusal(error) from None

    def step(self, most: int, *, hide_mask: bool) -> None:
        """The first step is not timed, since it may load or compile something."""
        seconds: list[float] = []
        cut_at: list[int] = []
        random, errors, began = np.random.default_rng(0), 0, 0
        end = math.inf
        while len(seconds) < 2 or (len(seconds) < most and time.monotonic() < end):
            end = time.monotonic() + _STEPS_SECONDS if len(seconds) == 1 else end
            try:
                action = repeatability.random_action(self.found.spaces, *self._last, random)
                result, took = remote.timed_step(self._env, action)
                observation, _, terminated, truncated, info = result
                seconds.append(took)
                self._last = observation, info
                self._note_late_mask(info, hidden=hide_mask)
                self._see()
                if truncated and not terminated:
                    cut_at.append(len(seconds) - began)
                if terminated or truncated:
                    self._last, began = self._env.reset(), len(seconds)
                    self._see()
            except Exception as error:
                self._judge(error, first=len(seconds) <= 1)
                if (errors := errors + 1) == _STEP_ERRORS or not (again := _reset(self._env)):
                    break
                self._last, began = again, len(seconds)
        self.steps = len(seconds)
        # Where agents act together, only the last one's turn takes any time.
        usual: Any = statistics.fmean if self.found.spaces.agents else statistics.median_low
        timed = usual(seconds[1:] or [0.0])
        limit = cut_at[0] if len(cut_at) > 1 and len(set(cut_at)) == 1 else None
        self.found = dataclasses.replace(self.found, step_seconds=timed, truncated_after=limit)

    def with_scales(self) -> Probe:
        marked = self._ranges.marked(self.found.spaces)
        large = self.found.large_values or scales.any_unscaled(marked)
        return dataclasses.replace(self.found, spaces=marked, large_values=large)

    def _judge(self, error: Exception, *, first: bool) -> None:
        """Refuses what can never work. Any other failure costs the actors only an episode."""
        if isinstance(error, ChorusError):
            raise error
        if isinstance(error, observations.NotInSpace) and first:
            raise self._refusal(error) from None
        if "expected 5, got 4" in str(error):  # A wrapper may be the one that unpacks them.
            raise UsageError(
                "The environment's step must return (observation, reward, terminated, truncated, "
                "info). For the old four values, subclass gym.Env and use gym.register."
            ) from None

    def _refusal(self, error: Exception) -> UsageError:
        return UsageError(f"{error} Correct the space, or what {self.found.id} returns.")

    def _takes_a_mask(self) -> bool:
        described = self.found.spaces
        return described.mask is None and described.choices is not None

    def _add_mask(self, mask: np.ndarray, **kind: bool) -> None:
        if self._takes_a_mask():
            old = self.found.spaces
            parts = {MASK: Box(mask.shape, mask.dtype.name), "observation": old.observation}
            kept = {"nested_action": old.nested_action, "agents": old.agents}
            new = describe.checked(
                spaces.Dict(parts), old.action, mask_in_info=True, **kept, **kind
            )
            self.found = dataclasses.replace(self.found, spaces=new)

    def _try_mask(self, source: str, get: Any, *, hidden: bool) -> None:
        try:
            mask = observations.mask_in({MASK: get()})
            if mask is None or mask.dtype.kind not in "biuf":
                raise ValueError("it is not an array of flags")
            self._add_mask(mask, mask_optional=True, mask_hidden=hidden)
        except Exception as error:
            self.found = self.found.warning(
                f"{source} cannot be used ({str(error).rstrip('.') or type(error).__name__}), so "
                "actions are not masked. Have it give one flag for each choice."
            )

    def _note_late_mask(self, info: Any, *, hidden: bool) -> None:
        if self._takes_a_mask() and isinstance(info, Mapping) and info.get(MASK) is not None:
            self._try_mask(f"info[{MASK!r}]", lambda: info[MASK], hidden=hidden)
            if self.found.spaces.mask_in_info:
                self.found = self.found.warning(
                    f"{self.found.id} gives no {MASK} at a reset, so an episode's first action "
                    "may be any. To mask that too, give it there, or in a Dict observation."
                )

    def _see(self, *, first: bool = False) -> None:
        (observation, info), described = self._last, self.found.spaces
        leaves, large = [], self.found.large_values
        for path, leaf in spaces.leaves(described.observation):
            if isinstance(leaf, Box) and path != (MASK,):
                own, name = path[described.mask_in_info :], describe.source(described, path)
                value = observations.shaped(observations.pick(observation, own, name), leaf, name)
                self._ranges.add(own, value)
                if first:
                    large |= bool(
                        (np.abs(value, dtype=float) > scales.LARGE_VALUE * leaf.peak).any()
                    )
                if not observations.holds(leaf.dtype, value):
                    leaf = msgspec.structs.replace(leaf, loose=True)
            leaves.append(leaf)
        described = msgspec.structs.replace(
            described, observation=spaces.replace_leaves(described.observation, leaves)
        )
        store = observations.Observations(described)
        store.store(store.blank(1), 0, observation, info)
        self.found = dataclasses.replace(self.found, spaces=described, large_values=large)
