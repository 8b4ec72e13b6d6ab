"""The sections of a config: each setting, with its default, its bounds and its meaning."""

import dataclasses
import math
from typing import Any

from common.base import limits, schedules
from common.settings import setting

LARGEST_PACK = 64
MOST_UPDATES = 4096
DEFAULT_ENV_STEPS = 1_000_000
# Rough figures, for a budget that is not in steps.
_STEPS_A_SECOND, _SLOW_STEPS_A_SECOND, _STEPS_AN_UPDATE = 1000, 100, 4


@dataclasses.dataclass(frozen=True)
class Env:
    id: str = setting(
        "",
        "A Gymnasium id, or a name after the prefix `gym:`, `dm_control:`, `bsuite:`, `procgen:` "
        "or `pettingzoo:`. An offline run needs none.",
        fixed=True,
    )
    kwargs: dict[str, Any] = setting({}, "Keyword arguments of the environment.", fixed=True)
    raw: bool = setting(
        False, "Use an Atari game as ale-py gives it, without Chorus's preprocessing."
    )
    step_timeout_seconds: float | None = setting(
        None,
        "Run the environments in a worker process, and replace that process if it crashes or if "
        "one step or reset takes longer than this.",
        above=0,
    )
    workers: int = setting(
        0,
        "How many worker processes each actor spreads its environments over. With 0, the actor "
        "steps them itself.",
        at_least=0,
    )
    isolated: bool | None = setting(
        None,
        "Give each copy of the environment its own process. With `none`, Chorus does so if it "
        "finds that two copies in one process disturb each other.",
    )
    close_timeout_seconds: float = setting(
        60.0, "How long each process may take to close its environments when the run ends.", above=0
    )
    slow: bool | None = setting(
        None,
        "Use the defaults for a slow simulator. With `none`, Chorus decides by timing a few steps.",
    )
    competitive: bool | None = setting(
        None,
        "The agents of a PettingZoo environment play against each other, so the policy is scored "
        "against a fixed opponent. With `none`, Chorus decides from the returns of random games, "
        "and refuses to start if they do not show it.",
    )
    worker_index_kwarg: str | None = setting(
        None,
        "The constructor argument that receives each copy's unique number, if it is not called "
        "`worker_index`.",
    )
    info_keys: tuple[str, ...] = setting(
        (),
        "Numbers in `info` to log for each episode. A bare key gives the last value, `a.b` is a "
        "nested key, and `sum:`, `mean:` or `max:` before a key covers the whole episode.",
    )
    max_items: int | None = setting(
        None,
        f"The room for the items of each Sequence, up to {limits.SET_ITEMS:,}, or the nodes of "
        f"each Graph, up to {limits.GRAPH_NODES}. With `none`, it is the number of actions if "
        "those pick the items, and otherwise twice the most that random play meets.",
        at_least=1,
        at_most=limits.SET_ITEMS,
        fixed=True,
        in_weights=False,
    )
    critic_keys: tuple[str, ...] = setting(
        (),
        "Keys of a Dict observation that only critics see. Exports never ask for them.",
        fixed=True,
    )
    cost_key: str | None = setting(
        None, "The key in `info` of each step's cost.", fixed=True, in_weights=False
    )
    cost_limit: float | None = setting(
        None, "The most that the sum of those costs over an episode may average."
    )

    @property
    def cost_sum(self) -> str:
        """The one of `info_keys` that is an episode's cost."""
        return f"sum:{self.cost_key}"


@dataclasses.dataclass(frozen=True)
class Actor:
    num_envs: int = setting(
        16, "Copies of the environment in each actor.", at_least=1, at_most=limits.COPIES
    )
    initial_collect_steps: int = setting(
        1000, "The warm-up: actors act at random until the run has this many steps.", at_least=0
    )
    warm_up_hold_steps: int = setting(
        1,
        "The most steps for which the warm-up repeats one random action. Short runs are likelier.",
        at_least=1,
        at_most=10_000,
    )
    pull_interval_seconds: float = setting(
        0.05,
        "How often an actor checks for new weights. All the actors together check at most 100 "
        "times a second.",
        above=0,
    )
    pull_megabytes_per_second: float = setting(
        50.0,
        "Limits the traffic in weights, both to all the actors together and from the learner.",
        above=0,
    )


@dataclasses.dataclass(frozen=True)
class Replay:
    capacity: int = setting(
        1_000_000, "How many sequences replay holds. The oldest are dropped first.", at_least=1
    )
    min_size: int = setting(
        1000, "Training starts once replay holds this many sequences.", at_least=1
    )
    samples_per_insert: float | None = setting(
        32.0,
        "How many sequences the learner trains on for each one that the actors add. The faster "
        "side waits for the other. With 0 or `none`, neither waits.",
        at_least=0,
    )
    reuse: int = setting(
        1,
        "How many times, on average, the learner trains on each sequence that it fetches from the "
        "server. More makes sampling cheaper, and leaves the number of updates as it is.",
        at_least=1,
        at_most=16,
    )
    sequences_per_item: int = setting(
        0,
        "How many sequences are stored together as one Reverb item, for speed. 1 is the stock "
        f"TF-Agents layout. 0 picks the largest power of two, up to {LARGEST_PACK}, that divides "
        "both `actor.num_envs` and the batch size.",
        at_least=0,
        fixed=True,
    )
    frames_once: bool = setting(
        False,
        "Save memory by storing each frame of a stacked observation only once. A new run with "
        "stacked frames turns this on, unless it sets `sequences_per_item = 1` for stock clients "
        "and is not an Atari game. Restored replay keeps the layout that it was written in.",
    )
    check_memory: bool = setting(
        True, "Refuse to start if a full replay is estimated not to fit in memory."
    )
    compression: float = setting(
        1.0,
        "The factor by which the memory estimate assumes that Reverb compresses observations. For "
        "Atari it is 3.",
        at_least=1,
    )
    hindsight_goals: int = setting(
        0,
        "Each step is also stored with this many goals that its episode went on to reach. A new "
        "off-policy run gets 4 if its environment has goals and a `compute_reward`. Only "
        "`capacity` counts these sequences.",
        at_least=0,
        at_most=16,
    )
    prioritized: bool = setting(
        False,
        "Sample a sequence more often if its last error was large. This needs "
        "`sequences_per_item` to be 1, which a new run then picks.",
    )
    priority_exponent: float = setting(
        0.5,
        "A sequence's chance of being sampled is proportional to its error raised to this power "
        "(alpha in the paper).",
        above=0,
        at_most=2,
    )
    importance_start: float = setting(
        0.4,
        "The initial exponent of the importance weights, which correct for prioritised sampling "
        "(beta in the paper).",
        at_least=0,
        at_most=1,
    )
    importance_end: float = setting(1.0, "The final value of that exponent.", at_least=0, at_most=1)
    importance_steps: int = setting(
        0,
        "The environment steps over which that exponent changes linearly. With 0, it changes as "
        "the run uses up its budget.",
        at_least=0,
    )

    def importance_exponent(self, env_steps: int, budget_used: float) -> float:
        done = env_steps / self.importance_steps if self.importance_steps else budget_used
        return schedules.linear(self.importance_start, self.importance_end, done)


@dataclasses.dataclass(frozen=True)
class Learner:
    updates_per_call: int = setting(
        32,
        "How many updates the learner runs in one compiled training call.",
        at_least=1,
        at_most=MOST_UPDATES,
    )
    xla: bool | None = setting(
        None,
        "Compile the training call with XLA, if it runs on one device. With `none`, XLA is used "
        "except for convolutions on a CPU, which are several times faster without it.",
    )
    accelerated: bool = setting(
        False,
        "Give a new run the wider networks and further updates that a GPU or TPU can afford. "
        "`chorus train --use_gpu` and `chorus k8s --accelerator` set it, except with a preset. It "
        "picks no device, and only the `normalized` recipe follows it.",
    )
    mixed_precision: bool = setting(False, "Train the hidden layers in bfloat16.")
    push_interval_seconds: float = setting(
        0.05, "How often the learner sends new weights to the server.", above=0
    )


@dataclasses.dataclass(frozen=True)
class Eval:
    episodes: int = setting(
        10, "Episodes of the greedy policy in each evaluation. 0 turns evaluation off.", at_least=0
    )
    interval_env_steps: int = setting(5000, "Environment steps between evaluations.", at_least=1)
    interval_train_steps: int | None = setting(
        None,
        "Updates between evaluations. If set, it replaces `interval_env_steps`. An offline run "
        "uses it.",
        at_least=1,
    )
    max_episode_steps: int | None = setting(
        None,
        "An evaluation episode is cut off after this many steps. With `none`, only episodes that "
        "do not end are.",
        at_least=1,
    )
    endless_steps: int | None = setting(
        None,
        "An episode that never ends is scored on this many steps. A new run fits it to its budget "
        "if no episode ends in the inspection. `none` is 30,000, or 5,000 in a slow simulator.",
        at_least=1,
    )
    env_kwargs: dict[str, Any] = setting({}, "Changes `env.kwargs`, as for held-out levels.")
    fresh_envs: bool | None = setting(
        None,
        "Make a new environment for each evaluation episode. Unless this is set, a new run is "
        "refused if a wrapper keeps running statistics.",
    )
    best_by: str | None = setting(
        None,
        "Pick `best_policy` by the highest mean of this key in `info`, not by the return. Put `-` "
        "before the key for the lowest mean.",
    )
    tolerance: float = setting(
        0.0,
        "A newer policy becomes `best_policy` unless its return is more than this many standard "
        "errors below the run's highest. It has no effect with `best_by`.",
        at_least=0,
    )

    def is_due(self, env_steps: int, train_steps: int) -> bool:
        """Given how far the run has moved since the last evaluation."""
        if self.interval_train_steps is not None:
            return train_steps >= self.interval_train_steps
        return env_steps >= self.interval_env_steps


@dataclasses.dataclass(frozen=True)
class Archiving:
    uri: str | None = setting(None, "Actors also write whole episodes to this archive.")
    flush_seconds: float = setting(
        30.0,
        "Finished episodes are written in groups, and wait at most this long for their group.",
        above=0,
    )


@dataclasses.dataclass(frozen=True)
class Dataset:
    uri: str | None = setting(None, "An archive to learn from, instead of collecting experience.")
    prefill: bool = setting(
        False, "Start from the archive, which fills replay, and then collect as usual."
    )
    imitation_updates: int = setting(
        0,
        "With `prefill`, the run first imitates the archive for this many updates. With replay, "
        "half of each later batch is from the archive too, and imitation halves in each further "
        "stretch of this length. A new run of `ppo`, or of normalized `sac` or `dqn`, gets 2,000.",
        at_least=0,
    )
    held_out: float = setting(
        0.0,
        "This share of the episodes is kept out of training, and the policy's return is estimated "
        "from their starts. In an archive of over 100,000 steps, it is a share of that many.",
        at_least=0,
        at_most=0.5,
    )

    @property
    def offline(self) -> bool:
        return self.uri is not None and not self.prefill


@dataclasses.dataclass(frozen=True)
class Stop:
    env_steps: int | None = setting(
        None,
        "Stop after this many environment steps. Each actor passes it by fewer than "
        "`actor.num_envs` steps.",
        at_least=1,
    )
    train_steps: int | None = setting(None, "Stop after this many updates.", at_least=1)
    episodes: int | None = setting(
        None,
        "Stop after collecting this many episodes. One actor stops within a step of it; several "
        "overshoot until they learn each other's counts.",
        at_least=1,
    )
    eval_return: float | None = setting(
        None, "Stop once an evaluation's mean return reaches this, and further episodes confirm it."
    )
    seconds: float | None = setting(
        None, "Stop once the learner has run this long, resumes included.", above=0
    )

    @property
    def only_eval_return(self) -> bool:
        return self.eval_return is not None and self == Stop(eval_return=self.eval_return)

    @property
    def counts_steps(self) -> bool:
        """Whether the run is to make the most of its steps, and not of its time."""
        timed = self.seconds is not None or self.only_eval_return
        return bool(self.env_steps or self.episodes) or not timed

    def share_used(
        self, *, env_steps: int, train_steps: int, episodes: int, seconds: float
    ) -> float:
        """The largest share of any limit, which schedules follow. With none, the usual one."""
        figures = env_steps, train_steps, episodes, seconds
        limits = self.env_steps, self.train_steps, self.episodes, self.seconds
        shares = [figure / limit for figure, limit in zip(figures, limits, strict=True) if limit]
        return min(max(shares, default=env_steps / DEFAULT_ENV_STEPS), 1.0)

    def likely_steps(self, episode_steps: int | None, *, slow: bool) -> int:
        """About how many steps the limits allow, for defaults that must be known beforehand."""
        steps = (
            self.env_steps,
            (self.train_steps or 0) * _STEPS_AN_UPDATE,
            (self.episodes or 0) * (episode_steps or 0),
            (self.seconds or 0) * (_SLOW_STEPS_A_SECOND if slow else _STEPS_A_SECOND),
        )
        return math.ceil(min(min(filter(None, steps), default=DEFAULT_ENV_STEPS), 2**53))

    def met(
        self,
        *,
        env_steps: int,
        train_steps: int,
        eval_return: float | None,
        seconds: float,
        episodes: int,
    ) -> str | None:
        """The name of a condition that these figures meet, or None."""
        figures = {
            "eval_return": eval_return,
            "env_steps": env_steps,
            "train_steps": train_steps,
            "episodes": episodes,
            "seconds": seconds,
        }
        for name, figure in figures.items():
            limit = getattr(self, name)
            if limit is not None and figure is not None and figure >= limit:
                return name
        return None


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    interval_seconds: float = setting(60.0, "Time between the learner's checkpoints.", above=0)
    replay_interval_seconds: float = setting(
        300.0, "Time between the server's checkpoints of replay.", above=0
    )
    keep: int = setting(2, "How many checkpoints the learner and the server each keep.", at_least=2)


@dataclasses.dataclass(frozen=True)
class Publish:
    interval_seconds: float = setting(
        30.0, "How often the learner writes the policies into the run folder.", above=0
    )
    keep: int = setting(5, "Policy checkpoints to keep.", at_least=1)


@dataclasses.dataclass(frozen=True)
class Metrics:
    interval_seconds: float = setting(2.0, "Time between rows of metrics.", above=0)
    episode_log: bool = setting(
        False,
        "Each actor that has a `--root_dir` lists its episodes in `logs/episodes-TASK.jsonl`.",
    )
