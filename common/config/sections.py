"""The sections of a config: each setting, with its default, its bounds and its meaning."""

import dataclasses
from typing import Any

from common.base import schedules
from common.settings import setting

LARGEST_PACK = 64
MOST_UPDATES = 4096


@dataclasses.dataclass(frozen=True)
class Env:
    id: str = setting(
        "",
        "A Gymnasium id, or a name after `gym:`, `dm_control:`, `bsuite:` or `procgen:`. An "
        "offline run needs none.",
        fixed=True,
    )
    kwargs: dict[str, Any] = setting({}, "Keyword arguments of the environment.", fixed=True)
    raw: bool = setting(False, "Take an Atari game as ale-py gives it, without the protocol.")
    step_timeout_seconds: float | None = setting(
        None,
        "Run the environments in a worker process, and replace it if one step or reset takes "
        "longer than this or crashes it.",
        above=0,
    )
    workers: int = setting(
        0, "Processes that share an actor's environments; 0 steps them in its own.", at_least=0
    )
    isolated: bool | None = setting(
        None,
        "Give each copy of the environment a process of its own. `none` does if two copies in one "
        "process are found to disturb each other.",
    )
    close_timeout_seconds: float = setting(
        60.0, "The time that each process has to close its copies when the run ends.", above=0
    )
    slow: bool | None = setting(
        None,
        "Take the defaults for a slow simulator. `none` times it, unless `actor.num_envs` is set.",
    )
    worker_index_kwarg: str | None = setting(
        None, "The argument that takes each copy's own number, if it is not `worker_index`."
    )
    info_keys: tuple[str, ...] = setting(
        (),
        "Numbers in `info` to log for each episode. A bare key gives the last value, `a.b` is a "
        "nested key, and `sum:`, `mean:` or `max:` before a key covers the whole episode.",
    )


@dataclasses.dataclass(frozen=True)
class Actor:
    num_envs: int = setting(16, "Environments in each actor process.", at_least=1, at_most=4096)
    initial_collect_steps: int = setting(
        1000, "Actors act at random until the run has this many steps.", at_least=0
    )
    pull_interval_seconds: float = setting(
        0.05, "How often to look for new weights. Many actors share 100 looks a second.", above=0
    )
    pull_megabytes_per_second: float = setting(
        50.0,
        "The weights that all actors together may pull, and that the learner may push.",
        above=0,
    )


@dataclasses.dataclass(frozen=True)
class Replay:
    capacity: int = setting(1_000_000, "Sequences kept; the oldest go first.", at_least=1)
    min_size: int = setting(1000, "Sequences needed before training starts.", at_least=1)
    samples_per_insert: float | None = setting(
        32.0,
        "Sequences sampled for each one inserted; the faster side waits. 0 or `none` lets both "
        "run free.",
        at_least=0,
    )
    sequences_per_item: int = setting(
        0,
        "Sequences packed into one Reverb item. 1 is the stock TF-Agents layout. 0 picks the "
        f"largest power of two up to {LARGEST_PACK} that divides `actor.num_envs` and the batch.",
        at_least=0,
        fixed=True,
    )
    frames_once: bool = setting(
        False,
        "Store each frame of a stacked observation once. A new run turns it on where there is a "
        "stack, unless `sequences_per_item = 1` asks for the stock layout outside Atari. Replay "
        "that is restored keeps the layout that it has.",
    )
    check_memory: bool = setting(True, "Refuse a capacity whose estimate exceeds the memory.")
    compression: float = setting(
        1.0, "That estimate takes Reverb to shrink observations by this. Atari sets 3.", at_least=1
    )
    prioritized: bool = setting(
        False, "Sample sequences by their last error. It needs one sequence an item."
    )
    priority_exponent: float = setting(
        0.5, "A sequence's chance is its error to this power.", above=0, at_most=2
    )
    importance_start: float = setting(
        0.4, "The first exponent of the weights that undo that bias.", at_least=0, at_most=1
    )
    importance_end: float = setting(1.0, "The last one.", at_least=0, at_most=1)
    importance_steps: int = setting(
        1_000_000, "The run's steps over which it rises in a line.", at_least=1
    )

    def importance_exponent(self, env_steps: int) -> float:
        return schedules.linear(
            self.importance_start, self.importance_end, self.importance_steps, env_steps
        )


@dataclasses.dataclass(frozen=True)
class Learner:
    updates_per_call: int = setting(
        32, "Updates fused into one compiled call.", at_least=1, at_most=MOST_UPDATES
    )
    xla: bool | None = setting(
        None,
        "Compile the fused call with XLA, if it runs on one device. `none` does, except for "
        "convolutions on a CPU, where oneDNN's are several times faster.",
    )
    mixed_precision: bool = setting(False, "Train the hidden layers in bfloat16.")
    push_interval_seconds: float = setting(0.05, "How often to push new weights.", above=0)


@dataclasses.dataclass(frozen=True)
class Eval:
    episodes: int = setting(10, "Greedy episodes an evaluation; 0 turns it off.", at_least=0)
    interval_env_steps: int = setting(5000, "Steps between evaluations.", at_least=1)
    interval_train_steps: int | None = setting(
        None, "Updates between evaluations, in place of that. An offline run sets it.", at_least=1
    )
    max_episode_steps: int = setting(
        30_000, "An evaluation episode is cut off after this many steps.", at_least=1
    )
    env_kwargs: dict[str, Any] = setting({}, "Changes `env.kwargs`, as for held-out levels.")
    fresh_envs: bool | None = setting(
        None,
        "Make the environment anew for each scored episode. `none` does if it is found to have a "
        "wrapper that keeps running figures.",
    )
    best_by: str | None = setting(
        None, "A key in `info` whose highest mean picks best_policy, or lowest after a `-`."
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
        30.0, "The longest that a finished episode waits for others to be written with.", above=0
    )


@dataclasses.dataclass(frozen=True)
class Dataset:
    uri: str | None = setting(None, "An archive to learn from, in place of collecting.")
    prefill: bool = setting(False, "It only fills replay at the start, and actors then collect.")

    @property
    def offline(self) -> bool:
        return self.uri is not None and not self.prefill


@dataclasses.dataclass(frozen=True)
class Stop:
    env_steps: int | None = setting(None, "Stop after this many environment steps.", at_least=1)
    train_steps: int | None = setting(None, "Stop after this many updates.", at_least=1)
    episodes: int | None = setting(
        None,
        "Stop after collecting this many episodes. A lone actor stops within a step; several "
        "play on until they hear of each other's.",
        at_least=1,
    )
    eval_return: float | None = setting(None, "Stop once an evaluation's mean reaches this.")
    seconds: float | None = setting(
        None, "Stop once the learner has run this long, resumes included.", above=0
    )

    @property
    def only_eval_return(self) -> bool:
        return self.eval_return is not None and self == Stop(eval_return=self.eval_return)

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
    replay_interval_seconds: float = setting(300.0, "Time between the server's.", above=0)
    keep: int = setting(2, "Checkpoints of each kind to keep.", at_least=2)


@dataclasses.dataclass(frozen=True)
class Publish:
    interval_seconds: float = setting(30.0, "Time between publications of the policies.", above=0)
    keep: int = setting(5, "Policy checkpoints to keep.", at_least=1)


@dataclasses.dataclass(frozen=True)
class Metrics:
    interval_seconds: float = setting(2.0, "Time between rows of metrics.", above=0)
    episode_log: bool = setting(
        False, "Each actor that has a folder lists its episodes in logs/episodes-TASK.jsonl."
    )
