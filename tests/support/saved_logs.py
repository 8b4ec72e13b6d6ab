"""True episodes of small tasks, and the ways in which people save them."""

import dataclasses
import re

import h5py
import numpy as np

from common.archive.archive import Archive
from common.base.errors import UsageError
from launch.commands import episodes as command

TASKS = ("drift", "noise", "corridor", "cards")


@dataclasses.dataclass
class Played:
    observations: np.ndarray  # One more than the actions.
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool
    finished: bool = True

    def part(self, start=0, stop=None):
        stop = len(self.rewards) if stop is None else stop
        whole = stop == len(self.rewards)
        steps = self.actions[start:stop], self.rewards[start:stop]
        observations = self.observations[start : stop + 1]
        return Played(observations, *steps, self.terminated and whole, self.finished and whole)

    def plain(self):
        """No target uses a terminated episode's last observation, and many logs lack it."""
        known = self.observations[: len(self.observations) - self.terminated]
        parts = (known, self.actions, self.rewards)
        return (*(np.float32(part).ravel().tolist() for part in parts), self.terminated)


def play(random, task, limit=12, sparse=False):
    """`drift` moves smoothly and `noise` does not. `corridor` and `cards` have few states."""
    state = {
        "drift": random.normal(size=3),
        "noise": random.normal(size=3),
        "corridor": np.zeros(3),
        "cards": random.integers(1, 7, 3),
    }[task]
    states, actions, terminated = [state], [], False
    while not terminated and len(actions) < limit:
        actions.append(action := int(random.integers(3)))
        if task == "drift":
            state = state + 0.03 * (action - 1) + 0.02 * random.normal(size=3)
        elif task == "noise":
            state = random.normal(size=3)
        elif task == "corridor":
            state = np.array([np.clip(state[0] + action - 1, 0, 3), 0, 0])
        else:
            state = state + np.array([action and random.integers(1, 4), 0, 0])
        states.append(state)
        ends = {"corridor": state[0] == 3, "cards": action == 0 or state[0] > 9}
        terminated = bool(ends.get(task, len(actions) > 2 and random.random() < 0.1))
    rewards = np.zeros(len(actions)) if sparse else 1.0 + np.array(actions)
    rewards[-1] += terminated
    return Played(np.float32(states), np.array(actions), rewards, terminated)


def as_rows(episodes, autoreset="disabled", repeats=0):
    """One copy's log. Each row is an observation, action, reward, two flags and the next one."""
    rows = []
    for episode, following in zip(episodes, [*episodes[1:], None], strict=True):
        states, last = episode.observations, len(episode.rewards) - 1
        start = None if following is None else following.observations[0]
        flags = episode.terminated, episode.finished and not episode.terminated
        for at, step in enumerate(zip(episode.actions, episode.rewards, strict=True)):
            replaced = at == last and autoreset == "same_step" and episode.finished
            after = start if replaced else states[at + 1]
            rows.append((states[at], *step, *(flag and at == last for flag in flags), after))
        if autoreset == "next_step" and following is not None:
            rows.append((states[-1], episode.actions[0], 0.0, False, False, start))
        elif episode.terminated:
            rows += [(states[-1], episode.actions[0], 1.0, True, False, states[-1])] * repeats
    return rows


def as_arrays(rows):
    names = ["observations", "actions", "rewards", "terminals", "timeouts", "next_observations"]
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def save(path, arrays):
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


def run_import(*words):
    """`chorus episodes import` in this process. Returns what it would print."""
    names = []
    flags = command.parse([str(word) for word in words], names)
    return command.import_sources(names[:-1], names[-1], flags)


def settle(truth, *words):
    """Imports, and adds only such flags of `truth` as a refusal names. Returns those."""
    flags = {}
    while True:
        try:
            run_import(*words, *(f"--{name}={value}" for name, value in flags.items()))
        except UsageError as error:
            named = {name for name in re.findall(r"--(\w+)", str(error)) if name in truth}
            assert named - flags.keys(), error
            flags |= {name: truth[name] for name in named}
        else:
            return flags


def stored(folder):
    """An archive's episodes, as `Played.plain` gives them. A Dict must have the key `state`."""
    episodes = []
    for each in Archive(str(folder), 30).episodes():
        steps = each.steps
        observations = next(v for k, v in steps.items() if k.endswith(("observation", "state")))
        rest = steps["action"][:-1], steps["reward"][:-1], bool(steps["is_terminal"][-1])
        episodes.append(Played(observations, *rest).plain())
    return sorted(episodes)
