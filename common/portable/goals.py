"""Asks an environment what its recent steps would have earned with another goal.

It also asks about each real step, and notes a fault where the answer is not what the step gave.
"""

import collections
import contextlib
import enum
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import layers, redaction
from .stand_ins import Copier
from .wrappers import NOTES, Wrapper

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
SUCCESS = "is_success"  # In `info`, by convention.
ERROR = "chorus.error"  # In `info`: what one of the environment's functions raised.
# The names of its notes. An age counts resets and steps back from the newest, which has age 0.
AGES = "ages"  # `[draws, 2]`: of a sequence's first observation, and of its goal. -1 for no draw.
REWARDS, NEARNESS, FATES = "rewards", "nearness", "fates"  # Each is `[draws, steps]`.
CHECK = "check"  # The fields of a `Check`, for the newest step.
NO_STEP, GOES_ON, TERMINATED, UNKNOWN = range(4)  # The fates.

_SUCCESS_KEYS = (SUCCESS, "success")
_ROUNDING = 1e-5
# An entry of `info` follows the goal if it has done so through that many changes, beyond chance.
_CHANGES, _EPISODES, _MOST_CHANGES, _CHANCE = 6, 3, 200, 1e-8


class Fault(enum.IntEnum):
    NONE = 0
    RAISES = 1
    PAYS_OTHERWISE = 2
    ENDS_OTHERWISE = 3
    IGNORES_GOAL = 4
    READS_GOAL_FROM_INFO = 5


class Check(NamedTuple):
    """A real step, beside what the environment's functions say of it."""

    fault: int = Fault.NONE
    fate: int = NO_STEP  # UNKNOWN if it terminated, and `compute_terminated` does not tell why.
    # What `compute_reward` gives, less what it would if the goal were met exactly.
    nearness: float = 0.0
    extra: float = 0.0  # What a terminating step paid beyond `compute_reward`.
    success: int = -1  # -1 if `info` does not say.
    has_ending_rule: bool = False


class _Entries(dict):
    """A step's `info` for one call. It hands out copies, and notes what is read."""

    def __init__(self, entries: Mapping, read: dict, path: tuple = ()) -> None:
        super().__init__(entries)
        self._read, self._path = read, path

    def __getitem__(self, key: Any) -> Any:
        if isinstance(value := super().__getitem__(key), Mapping):
            return _Entries(value, self._read, (*self._path, key))
        self._read[(*self._path, key)] = value
        return value.copy() if isinstance(value, np.ndarray | list) else value

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


class _Rules:
    """The environment's functions, on a stand-in for it as it was at an episode's first step.

    So they cannot change it, and their answers do not change while it moves on. They get one
    goal at a time, as in its own `step`, since not all of them take a batch.
    """

    def __init__(self, env: Any) -> None:
        copier = Copier()
        self._reward = copier(layers.method(env, "compute_reward"))
        self.ending = copier(layers.method(env, "compute_terminated"))

    def reward(self, achieved: Any, goal: Any, info: Mapping, read: dict | None = None) -> float:
        entries = _Entries(info, {} if read is None else read)
        return float(np.asarray(self._reward(_copy(achieved), _copy(goal), entries)).item())

    def ends(self, achieved: Any, goal: Any, info: Mapping, read: dict | None = None) -> bool:
        entries = _Entries(info, {} if read is None else read)
        try:
            return bool(self.ending and self.ending(_copy(achieved), _copy(goal), entries))
        except NotImplementedError:  # That of an abstract GoalEnv.
            self.ending = None
            return False


class _Step(NamedTuple):
    rules: _Rules
    info: Mapping
    at_goal: float  # What it would have paid if the goal had been what it achieved.


class _Moment(NamedTuple):
    achieved: Any
    episode: int
    step: _Step | None = None  # The one that led here, if the functions explain all of it.


class Hindsight(Wrapper):
    """At each reset and step, it draws sequences from the last `window`, and a later goal for each.

    A sequence has at most `steps` steps, and stops at its goal.
    """

    def __init__(self, env: Any, draws: int, steps: int, window: int) -> None:
        super().__init__(env)
        self._shape, self._episode = (draws, steps), 0
        self._moments: collections.deque[_Moment] = collections.deque(maxlen=window)
        self._count = 0
        self._ends: dict[int, int] = {}  # By episode, the count at its newest moment.
        self._random = np.random.default_rng(0)
        self._rules: _Rules | None = None
        self._fault, self._error = Fault.NONE, ""
        self._trends: dict[tuple, _Trend] = collections.defaultdict(_Trend)  # By place in `info`.

    def reset(self, *, seed: int | None = None) -> Any:
        observation, info = self.env.reset(seed=seed)
        if seed is not None:
            self._random = np.random.default_rng([seed, 1])  # The environment's has the seed alone.
        self._episode, self._rules = self._episode + 1, None
        self._goal = _copy(observation[DESIRED])
        self._add(_Moment(_copy(observation[ACHIEVED]), self._episode))
        return observation, self._noted(info, Check())

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        achieved, paid = _copy(observation[ACHIEVED]), float(np.asarray(reward).item())
        # A step may draw a new goal before it pays, or after.
        goals = self._goal, _copy(observation[DESIRED])
        self._goal, step, check = goals[1], None, Check()
        if math.isfinite(paid) and not self._fault:
            with self._catching():
                step, check = self._check(achieved, goals, _kept(info), paid, bool(terminated))
        self._add(_Moment(achieved, self._episode, step))
        return observation, reward, terminated, truncated, self._noted(info, check)

    def _check(
        self, achieved: Any, goals: tuple, info: Mapping, paid: float, terminated: bool
    ) -> tuple[_Step | None, Check]:
        rules = self._rules = self._rules or _Rules(self.env)
        read: dict[tuple, Any] = {}
        goal, reward = goals[0], rules.reward(achieved, goals[0], info, read)
        if not _agrees(paid, reward) and _agrees(paid, rules.reward(achieved, goals[1], info)):
            goal, reward = goals[1], paid
        at_goal = rules.reward(achieved, achieved, info, read)
        if not math.isfinite(reward - at_goal):
            return None, Check()
        self._watch(read, achieved, goal)
        read_for_ending: dict[tuple, Any] = {}
        ends = rules.ends(achieved, goal, info, read_for_ending)
        pays_otherwise, ends_otherwise = not _agrees(paid, reward), ends != terminated
        if pays_otherwise or ends_otherwise:
            near = [(each, goal, info) for each in _roundings(achieved, goal)]
            rewards = [reward, *(rules.reward(*each) for each in near)]
            pays_otherwise &= not min(rewards) <= paid <= max(rewards)
            if ends_otherwise and any(rules.ends(*each) == terminated for each in near):
                return None, Check()
            if not (pays_otherwise or _agrees(paid, reward, 100)):  # It is on the goal's very edge.
                return None, Check()
        if not terminated and (pays_otherwise or ends):
            self._fault = Fault.PAYS_OTHERWISE if pays_otherwise else Fault.ENDS_OTHERWISE
        # A rule that reads `info` may only repeat what the step decided for its own goal.
        fate = (
            GOES_ON if not terminated else TERMINATED if ends and not read_for_ending else UNKNOWN
        )
        success = next((int(np.all(info[key])) for key in _SUCCESS_KEYS if key in info), -1)
        extra = (paid - reward) * pays_otherwise
        check = Check(Fault.NONE, fate, reward - at_goal, extra, success, rules.ending is not None)
        return None if extra or fate == UNKNOWN else _Step(rules, info, at_goal), check

    def _watch(self, read: Mapping[tuple, Any], achieved: Any, goal: Any) -> None:
        """An entry of `info` that depends on the real goal would be wrong for any other."""
        for path, value in read.items():
            trend = self._trends[path]
            if path[-1] in _SUCCESS_KEYS or trend.follows(value, achieved, goal, self._episode):
                self._fault = Fault.READS_GOAL_FROM_INFO

    @contextlib.contextmanager
    def _catching(self) -> Iterator[None]:
        """The real step is sound, whatever the functions make of our questions."""
        try:
            yield
        except Exception as error:
            self._fault = Fault.RAISES
            self._error = f"{type(error).__name__}: {redaction.clean(str(error)):.200}".rstrip(
                ":. "
            )

    def _add(self, moment: _Moment) -> None:
        self._count += 1
        self._moments.appendleft(moment)
        self._ends[moment.episode] = self._count
        self._ends.pop(self._moments[-1].episode - 1, None)

    def _noted(self, info: Any, check: Check) -> dict:
        ages, fates = np.full((self._shape[0], 2), -1), np.full(self._shape, NO_STEP)
        rewards, nearness = np.zeros(self._shape), np.zeros(self._shape)
        for draw in range(len(ages) if len(self._moments) > len(self._ends) else 0):
            ages[draw] = first, last = self._draw()
            fates[draw, : first - last] = UNKNOWN
        with self._catching():
            for draw, (first, last) in enumerate(() if self._fault else ages.tolist()):
                for index in range(min(self._shape[1], first - last)):
                    achieved, _, step = self._moments[first - 1 - index]
                    if step is not None:
                        asked = achieved, self._moments[last].achieved, step.info
                        rewards[draw, index] = reward = step.rules.reward(*asked)
                        nearness[draw, index] = reward - step.at_goal
                        fates[draw, index] = TERMINATED if step.rules.ends(*asked) else GOES_ON
        notes = {AGES: ages, REWARDS: rewards, NEARNESS: nearness, FATES: fates}
        notes[CHECK] = np.array((self._fault, *check[1:]), float)
        return {**_plain(info), NOTES: notes, **({ERROR: self._error} if self._error else {})}

    def _draw(self) -> tuple[int, int]:
        """Any moment that has a later one in its episode, and any of those."""
        while True:
            first = int(self._random.random() * len(self._moments))
            if later := first - (self._count - self._ends[self._moments[first].episode]):
                return first, first - 1 - int(self._random.random() * later)


class _Trend:
    """Finds out whether a number only rises, or only falls, with the distance to the goal."""

    def __init__(self) -> None:
        self._spans: dict[float, np.ndarray] | None = {}  # By value: the least and most distances.
        self._counts: collections.Counter[float] = collections.Counter()
        self._last: float | None = None
        self._changes, self._episodes = 0, set[int]()

    def follows(self, value: Any, achieved: Any, goal: Any, episode: int) -> bool:
        """One exception clears it for good."""
        if self._spans is None or not isinstance(value, int | float | np.number | np.bool_):
            return False
        gaps = np.abs(_numbers(achieved) - _numbers(goal))
        distances = np.array([gaps.sum(), math.sqrt(gaps @ gaps), gaps.max()])
        least, most = self._spans.get(value := float(value), (distances, distances))
        self._spans[value] = np.array([np.minimum(least, distances), np.maximum(most, distances)])
        self._counts[value] += 1
        last, self._last = self._last, value
        if last in (None, value):
            return False
        spans = np.array([self._spans[key] for key in sorted(self._spans)])
        if not any((each[:-1, 1] < each[1:, 0]).all(0).any() for each in (spans, spans[::-1])):
            self._spans = None
            return False
        self._changes += 1
        self._episodes.add(episode)
        counts = self._counts.values()
        log_orders = math.lgamma(sum(counts) + 1) - sum(math.lgamma(n + 1) for n in counts)
        needed = _CHANGES if len(self._episodes) >= _EPISODES else _MOST_CHANGES
        return self._changes >= needed and log_orders > -math.log(_CHANCE)


def _agrees(paid: float, reward: float, roundings: int = 1) -> bool:
    return abs(paid - reward) <= roundings * _ROUNDING * max(abs(paid), abs(reward))


def _roundings(achieved: Any, goal: Any) -> list[Any]:
    """A little nearer, and a little further: a step may know more digits than it shows."""

    def moved(place: Any, target: Any, way: int) -> Any:
        if isinstance(place, Mapping):
            return {key: moved(part, target[key], way) for key, part in place.items()}
        if not (isinstance(place, np.ndarray) and place.dtype.kind == "f"):
            return place
        gap = target - place
        shift = 2 * np.finfo(place.dtype).eps * np.maximum(np.abs(place), np.abs(target))
        shift = np.minimum(shift, np.abs(gap)) if way > 0 else -shift
        return (place + np.where(gap < 0, -shift, shift)).astype(place.dtype)

    return [moved(achieved, goal, way) for way in (1, -1)]


def _numbers(goal: Any) -> np.ndarray:
    if isinstance(goal, Mapping):
        goal = tuple(goal[key] for key in sorted(goal))
    if isinstance(goal, tuple):
        return np.concatenate(list(map(_numbers, goal)))
    return np.asarray(goal, float).ravel()


def _copy(value: Any) -> Any:
    return value.copy() if type(value) is np.ndarray else Copier(shares_tables=False)(value)


def _kept(info: Any) -> dict:
    """An entry that cannot be copied is left out, which shows only if a function needs it."""
    copier, kept = Copier(shares_tables=False), {}
    for key, value in _plain(info).items():
        with contextlib.suppress(Exception):
            kept[key] = copier(value)
    return kept


def _plain(info: Any) -> Mapping:
    return info if isinstance(info, Mapping) else {}
