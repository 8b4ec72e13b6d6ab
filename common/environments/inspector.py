"""What an environment is really like: its spaces, values, mask and speed, and what copies share."""

import contextlib
import dataclasses
import traceback
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium
import msgspec
import numpy as np

from common import spaces
from common.base.errors import ChorusError, UsageError
from common.config.sections import Env
from common.environments import (
    competition,
    describe,
    endings,
    factory,
    families,
    goals,
    repeatability,
    scales,
    wrappers,
)
from common.environments.inspection import Inspection
from common.environments.metadata import EPISODE_STEPS
from common.environments.random_steps import RandomSteps, first_reset
from common.portable import games, habits, layers, redaction
from common.process import descendants, interpreter
from common.process.worker import Died
from common.spaces import Box, Spaces

_TIMED_STEPS, _MOST_STEPS = 20, 200
_FEWEST_REPEATED, _REPEAT_SECONDS = 3, 0.1


def stages(settings: Env, *, timed: bool = False) -> Iterator[Inspection]:
    """What is known after each stage: making it, a reset, some steps, and a second copy."""
    spared = descendants.of()
    with warnings.catch_warnings(), contextlib.ExitStack() as copies:
        warnings.simplefilter("ignore")
        settings = dataclasses.replace(settings, id=families.exact_id(settings))
        interpreter.tell("hide_warnings")
        families.warn_if_raw(settings)
        try:
            for inspection in _inspect(settings, copies, timed):
                yield inspection
            yield dataclasses.replace(inspection, complete=True)
        finally:
            with descendants.ended_after(spared):
                copies.close()


def _inspect(settings: Env, copies: contextlib.ExitStack, timed: bool) -> Iterator[Inspection]:
    env = copies.enter_context(contextlib.closing(make(settings)))
    described, (family, _) = describe.describe(env), families.find(settings)
    facts = wrappers.facts(env)
    agents = spaces.Agents(*facts.agents) if facts.agents else None
    described = msgspec.structs.replace(described, agents=agents, mask_checked=True)
    inspection = Inspection(
        settings.id,
        describe.with_frames(described, env, facts.stacked_frames),
        _threshold(env),
        scales.has_large_bounds(env, described),
        family.defaults,
        getattr(env.spec, "max_episode_steps", None) or (env.metadata or {}).get(EPISODE_STEPS),
        running_figures=" and ".join(facts.running_figures),
        has_opponent=facts.has_opponent,
        has_curriculum=facts.has_on_metrics,
        atari=family.atari,
        terminates=family.terminates,
        users_own=(users_own := family.users_own or facts.wrapped),
        info_keys=tuple(f"{games.RETURNS}.{name}" for name in (agents.names if agents else ())),
    )
    for path in describe.text_in(env.observation_space):
        name = describe.place(described.own_path(path))
        inspection = inspection.warning(
            f"The {name} is long text, so it is left out, and the policy never sees it."
        )
    both_forms = facts.copies is None and factory.has_both_forms(settings)
    copies_of_stock = 0 if both_forms and not users_own else None  # A user's is tried first.
    count = copies_of_stock if facts.copies is None else facts.copies
    yield _with_copies(inspection, count)
    if (first := first_reset(env)) is None:
        return
    # A family's own tasks are known to be sound, so they are only timed.
    walk = RandomSteps(env, dataclasses.replace(inspection, has_reset=True), *first)
    yield _with_copies(walk.inspection, count)
    # A reset tells too little if it has no info, as in the old gym, or integers that may be zeros.
    stepped_before = timed or facts.old_gym or _has_integers(walk.inspection.spaces)
    if users_own or stepped_before or settings.cost_key:
        walk.step(_MOST_STEPS if users_own else _TIMED_STEPS, hide_mask=not stepped_before)
        yield _with_copies(walk.inspection, count)
    inspection = _with_habits(env, walk.with_scales()) if users_own else walk.inspection
    inspection = dataclasses.replace(inspection, spaces=walk.picks.marked(inspection.spaces))
    inspection = _with_copies(inspection, count)
    if both_forms and users_own:
        inspection = _with_vector_form(inspection, settings, facts)
    # That stands if the simulator is too slow for the next stage.
    yield dataclasses.replace(
        inspection, has_goals=facts.has_reward_method and goals.fit(inspection.spaces)
    )
    yield (inspection := _with_kind(env, inspection, settings))
    if timed and family.terminates and isinstance(described.action, Box) and not agents:
        yield (inspection := endings.after_long_play(env, inspection))
    if not users_own or factory.worker_index_kwarg(settings):
        return
    with contextlib.suppress(Exception):  # The actors report an environment that fails.
        unnamed = not inspection.running_figures and facts.wrapped
        if unnamed and repeatability.wrapper_remembers(
            env, lambda: make(settings), inspection.spaces
        ):
            inspection = dataclasses.replace(inspection, running_figures="One of its wrappers")
    if settings.isolated is None and not count:  # A process has only one of a fixed size.
        # That stands if a second copy crashes, hangs or cannot be made.
        yield dataclasses.replace(inspection, disturbed=True)
        try:
            other = copies.enter_context(contextlib.closing(make(settings)))
        except Exception:
            return
        affordable = int(_REPEAT_SECONDS / max(inspection.step_seconds or 0, 1e-6))
        steps = max(min(affordable, walk.steps), _FEWEST_REPEATED)
        pair = (factory.prepared(each, inspection.spaces) for each in (env, other))
        disturbed = repeatability.is_disturbed(next(pair), next(pair), inspection.spaces, steps)
        inspection = dataclasses.replace(inspection, disturbed=disturbed)
    yield inspection


def _with_copies(inspection: Inspection, copies: int | None) -> Inspection:
    """A step of one copy has taken as long as that of all."""
    seconds = inspection.step_seconds and inspection.step_seconds / (copies or 1)
    described = msgspec.structs.replace(inspection.spaces, copies=copies)
    return dataclasses.replace(inspection, spaces=described, step_seconds=seconds)


def _with_vector_form(inspection: Inspection, settings: Env, facts: layers.Facts) -> Inspection:
    """A `vector_entry_point` is used if it offers all that the plain environment does."""
    try:
        with contextlib.closing(factory.make_vector(settings, inspection.spaces, 2, 0)) as vector:
            _, info = vector.reset()
    except Exception as error:
        cause = redaction.clean(str(error)).partition(" Use the same")[0]
    else:
        lacking = "on_metrics" if facts.has_on_metrics and not vector.on_metrics else ""
        if inspection.spaces.mask_in_info and info.get(spaces.MASK) is None:
            lacking = "action mask"
        if not lacking:
            return _with_copies(inspection, 0)
        cause = f"It has no {lacking}."
    return inspection.warning(
        f"The vector_entry_point of {inspection.id} cannot be used, so its copies step one by "
        f"one. {cause}"
    )


def _with_habits(env: gymnasium.Env, inspection: Inspection) -> Inspection:
    noticed = wrappers.habits_of(env)
    if habits.REUSES_BUFFER in noticed:
        inspection = inspection.warning(
            f"{inspection.id} returns the same buffer at every step, to a wrapper that keeps it. "
            "Chorus hands the wrapper copies. Return a copy yourself before you use the policy "
            "elsewhere."
        )
    if habits.LOSES_LAST_OBSERVATION in noticed:
        inspection = inspection.fault(
            f"{inspection.id} resets itself when it truncates an episode, so that episode's "
            "last observation is lost. Leave the reset to Chorus, or put it in info['final_obs']."
        )
    return inspection


def _with_kind(env: gymnasium.Env, inspection: Inspection, settings: Env) -> Inspection:
    """With what it takes some play to know of a game, or of a task with goals."""
    env = factory.prepared(env, inspection.spaces)
    if inspection.spaces.agents and settings.competitive is not False:
        opposed, moves = competition.assess(env, inspection.spaces)
        return dataclasses.replace(inspection, competitive=opposed, game_moves=moves)
    usable, warning, tells_success = goals.assess(env, inspection.spaces)
    keys = (*inspection.info_keys, *[goals.SUCCESS] * tells_success)
    inspection = dataclasses.replace(inspection, has_goals=usable, info_keys=keys)
    return inspection.warning(f"{inspection.id}: {warning}") if warning else inspection


def make(settings: Env, *, rendered: bool = False) -> gymnasium.Env:
    """`factory.make`, with the usual slips explained."""
    try:
        return factory.make(settings, rendered=rendered)
    except Died as error:
        raise ChorusError(f"{settings.id} could not be made. {error}") from None
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        cause = redaction.clean(str(error))
        raise UsageError(f"{settings.id} needs a package that is missing: {cause}") from None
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
        cause = redaction.clean(traceback.format_exception_only(error)[-1])
        cause = cause.split(" was raised from")[0].strip()
        raise UsageError(f"{settings.id} does not take these env.kwargs. {cause}") from None


def _threshold(env: Any) -> float | None:
    spec = env.spec or getattr(getattr(env, "env", None), "spec", None)
    threshold = getattr(spec, "reward_threshold", None)
    return None if threshold is None else float(threshold)


def _has_integers(described: Spaces) -> bool:
    boxes = [leaf for _, leaf in spaces.leaves(described.observation) if type(leaf) is Box]
    return any(np.dtype(box.dtype).kind != "f" for box in boxes)
