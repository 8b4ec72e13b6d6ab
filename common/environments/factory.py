"""Makes the environments that a config asks for."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import gymnasium

from common.base import limits
from common.base.errors import UsageError
from common.config import Config, toml_text
from common.config.sections import Env
from common.environments import describe, families, wrappers
from common.environments.batch import Batch, Progress, Trainable
from common.environments.opponents import Opposed
from common.environments.vector_batch import VectorBatch
from common.environments.worker_batch import WorkerBatch
from common.portable import habits, registrations, tags
from common.spaces import Spaces

# Puts a last wrapper around an environment. It also gets the copy's place in its batch, unless
# that must make no difference.
Wrap = Callable[[Any, int | None], Any]


def for_evaluation(config: Config) -> Env:
    kwargs = toml_text.merge(config.env.kwargs, config.eval.env_kwargs)
    return dataclasses.replace(config.env, kwargs=kwargs)


def evaluation_size(config: Config) -> int:
    return min(config.eval.episodes, config.actor.num_envs)


def spare_size(settings: Env, config: Config, episodes: int) -> int:
    """For a command that plays beside a run. Only worker index 0 is sure to be free."""
    return 1 if worker_index_kwarg(settings) else min(episodes, config.actor.num_envs)


def first_worker_index(config: Config, task: int, *, evaluating: bool) -> int:
    """No two environments of a run share an index. 0 is for probes and for `chorus eval`."""
    collecting = config.actor.num_envs
    return 1 + task * (collecting + evaluation_size(config)) + evaluating * collecting


def worker_index_kwarg(settings: Env) -> str | None:
    """The argument that takes it: the config's, or `worker_index` if the constructor has that."""
    return _index_kwarg(settings, *families.find(settings))


def _index_kwarg(settings: Env, family: families.Family, name: str) -> str | None:
    default = "worker_index" if "worker_index" in family.parameters(name) else None
    return settings.worker_index_kwarg or default


def make(settings: Env, worker_index: int = 0, *, rendered: bool = False) -> gymnasium.Env:
    """Of a vector environment, it gives one copy."""
    family, name, kwargs = _recipe(settings, worker_index)
    env = family.make(name, kwargs, rendered)
    return habits.tidied(env) if family.users_own and not family.remote else env


def make_vector(settings: Env, spaces: Spaces, size: int, seed: int, worker_index: int = 0) -> Any:
    """A `vectors.Vector`, which is refused unless it has that `size` and those `spaces`."""
    family, name, kwargs = _recipe(settings, worker_index)
    vector = family.make_vector(name, kwargs, size, seed)
    with contextlib.ExitStack() as unless_it_fits:
        unless_it_fits.callback(vector.close)
        spaces.declared().check_same(describe.of_spaces(*vector.spaces).declared(), "the run's")
        if vector.size != size:
            raise UsageError(
                f"{settings.id} has {vector.size} copies, where the run needs {size}. Have it "
                "make as many as its num_envs argument says, or always the same number."
            )
        unless_it_fits.pop_all()
    return vector


def has_both_forms(settings: Env) -> bool:
    """Whether a plain environment also comes as a vector environment."""
    family, name, kwargs = _recipe(settings, 0)
    return family.has_both_forms(name, kwargs)


def _recipe(settings: Env, worker_index: int) -> tuple[families.Family, str, dict[str, Any]]:
    family, name = families.find(settings)
    key = _index_kwarg(settings, family, name)
    return family, name, _kwargs(settings, family) | ({key: worker_index} if key else {})


def _kwargs(settings: Env, family: families.Family) -> dict[str, Any]:
    if family.remote:
        return settings.kwargs
    return {
        key: tags.decode(each, registrations.find_object) for key, each in settings.kwargs.items()
    }


def prepared(env: gymnasium.Env, spaces: Spaces, *, repeatable: bool = False) -> Any:
    """In the wrappers that a `Batch` needs."""
    wrapped = wrappers.with_separate_generators(env) if repeatable else env
    # A mask that the run cannot take must reach the batch too, which stops at it.
    unforeseen = spaces.refuses_mask and wrappers.facts(env).has_mask_method
    return wrappers.with_mask(wrapped) if spaces.mask_in_info or unforeseen else wrapped


def scoring_wrap(config: Config, spaces: Spaces) -> Wrap | None:
    """A return from self-play says nothing, so a competitive game is scored against others."""
    if not (config.env.competitive and spaces.agents):
        return None
    most = (config.eval.max_episode_steps or limits.ENDLESS_EPISODE_STEPS) * spaces.agent_count
    return functools.partial(Opposed, spaces=spaces, most_turns=most)


def make_batch(
    settings: Env,
    spaces: Spaces,
    size: int,
    seed: int,
    first_index: int = 0,
    *,
    native: bool = False,
    repeatable: bool = False,
    fresh: bool = False,
    wrap: Wrap | None = None,
) -> Trainable:
    """`native` allows a vector environment, whose copies cannot be seeded apart.

    A `repeatable` episode follows from its seed alone. `fresh` environments are made at each reset.
    """

    def make_one(index: int) -> gymnasium.Env:
        env = make(settings, first_index + index)
        spaces.declared().check_same(describe.describe(env).declared(), "the run's")
        env = prepared(env, spaces, repeatable=repeatable)
        return wrap(env, None if repeatable else index) if wrap else env

    def make_part(start: int, count: int, seed: int, progress: Progress) -> Batch:
        first = start == 0 and first_index <= 1  # Of a command's, or of the run's first actor's.
        options: dict[str, Any] = {"fresh": fresh, "warns": first, "progress": progress}
        if not as_vector:
            return Batch(lambda n: make_one(start + n), spaces, count, seed, settings, **options)
        whole = functools.partial(
            make_vector, settings, spaces, count, worker_index=first_index + start
        )
        return VectorBatch(whole, spaces, count, seed, settings, **options)

    as_vector = native and spaces.copies is not None and wrap is None
    if settings.isolated or settings.workers or settings.step_timeout_seconds is not None:
        workers = size if settings.isolated else min(size, settings.workers or 1)
        workers = 1 if as_vector and spaces.copies else workers
        return WorkerBatch(make_part, spaces, size, seed, workers, settings)
    return make_part(0, size, seed, Progress())
