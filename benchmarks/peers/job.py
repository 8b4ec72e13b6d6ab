"""What a benchmark asks of a peer, and how the peer answers. It needs only NumPy and Gymnasium."""

import dataclasses
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import gymnasium
import numpy as np

_WARM_UP_SECONDS = 3.0


@dataclasses.dataclass(frozen=True)
class Job:
    library: str
    task: Literal["rate", "solve", "score"]
    config: dict[str, Any]  # A Chorus config. Its environment and stopping rule always count.
    like_preset: bool  # Whether its network, batch, ratio and the rest replace the peer's own.
    threads: int
    seconds: float  # How long a rate is measured, or the longest that solving may take.
    folder: str

    @property
    def updates_per_round(self) -> int:
        """The updates that go with one step of every environment."""
        samples = self.config["actor"]["num_envs"] * self.config["replay"]["samples_per_insert"]
        return round(samples / self.config["algorithm"]["batch_size"])


def serve(work: Callable[[Job], dict[str, Any]]) -> None:
    job = Job(**json.loads(sys.argv[1]))
    (Path(job.folder) / "answer.json").write_text(json.dumps(work(job)))


def play(
    env: str, episodes: int, seed: int, act: Callable[[np.ndarray], Any], mode: str | None = "sync"
) -> float:
    """The mean return of a batch of episodes. No `mode` is the quickest, as in Chorus's own."""
    envs = gymnasium.make_vec(env, episodes, vectorization_mode=mode)
    observation, _ = envs.reset(seed=seed)
    totals, playing = np.zeros(episodes), np.ones(episodes, bool)
    while playing.any():
        observation, reward, terminated, truncated, _ = envs.step(act(observation))
        totals += reward * playing
        playing &= ~(terminated | truncated)
    return float(totals.mean())


class Meter:
    """Rates over `seconds`, from a few seconds after the first update."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._marks = seconds, list[tuple[float, int, int]]()
        self.answer: dict[str, Any] = {}

    def done(self, steps: int, updates: int, now: float | None = None) -> bool:
        marks = self._marks
        if updates and not self.answer and (not marks or updates != marks[-1][2]):
            marks.append((now or time.monotonic(), steps, updates))
            if len(marks) > 2 and marks[1][0] < marks[0][0] + _WARM_UP_SECONDS:
                del marks[1]
            if len(marks) > 2 and (seconds := marks[-1][0] - marks[1][0]) >= self._seconds:
                self.answer = {
                    "steps_per_second": round((steps - marks[1][1]) / seconds, 1),
                    "updates_per_second": round((updates - marks[1][2]) / seconds, 1),
                }
        return bool(self.answer)


class Judge:
    """Chorus's stopping rule: the first greedy evaluation whose mean reaches the goal."""

    def __init__(self, job: Job, act: Callable[[np.ndarray], Any]) -> None:
        self._job, self._act, self._evaluations = job, act, 0
        self._first_update: float | None = None
        self._best = -np.inf
        self.answer: dict[str, Any] = {}

    def done(self, steps: int, updates: int) -> bool:
        config, now = self._job.config, time.monotonic()
        if self._first_update is None:
            self._first_update = now if updates else None
            return False
        solved = False
        if (due := steps // config["eval"]["interval_env_steps"]) > self._evaluations:
            self._evaluations, seed = due, 10_000 * (config["seed"] + 1) + 100 * due
            score = play(config["env"]["id"], config["eval"]["episodes"], seed, self._act, None)
            solved, self._best = score >= config["stop"]["eval_return"], max(self._best, score)
        if solved or now - self._first_update >= self._job.seconds:
            self.answer = {
                "solved": solved,
                "seconds_after_start_up": round(time.monotonic() - self._first_update, 1),
                "env_steps": steps,
                "best_return": round(self._best, 1) if self._evaluations else None,
            }
        return bool(self.answer)
