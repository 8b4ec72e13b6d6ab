"""However true episodes are saved, an import gives them back, or names the flag that it needs."""

import numpy as np
import pytest

from common.archive.archive import Archive
from common.spaces import Discrete, MultiDiscrete
from tests.support import saved_logs
from tests.support.saved_logs import as_arrays, as_rows, play, run_import, save, settle, stored

LIMIT = 12


def pick(random, *options):
    return options[random.integers(len(options))]


def lane(random, way, rows):
    """A log of that many rows, and the episodes that it shows."""
    episodes = []
    while len(as_rows(episodes, way["autoreset"], way["repeats"]) if episodes else []) < rows + 40:
        episodes += [play(random, way["task"], LIMIT, way["sparse"]) for _ in range(8)]
        if way["flags"] == "both":  # Such a log cannot tell of a real ending at the limit.
            episodes = [e for e in episodes if not e.terminated or len(e.rewards) < LIMIT]
    shown, left = [], rows
    for each in episodes:
        count = len(each.rewards)
        if left <= 0:
            break
        each, left = each.part(0, min(count, left)), left - count
        # A truncated step's outcome is in the next observation, or in the row of a later reset.
        known = way["next"] and not (way["autoreset"] == "same_step" and each.finished)
        known |= way["autoreset"] == "next_step" and left > 0
        if not (each.terminated or known):
            each = each.part(0, len(each.rewards) - 1)
        shown += [each] * bool(len(each.rewards))
        left -= way["autoreset"] == "next_step" or way["repeats"] * each.terminated
    log = as_rows([*episodes[:-1], episodes[-1].part(0, 0)], way["autoreset"], way["repeats"])
    return as_arrays(log[:rows]), shown


def choose(random):
    way = {
        "task": pick(random, *saved_logs.TASKS),
        "sparse": pick(random, False, True),
        "autoreset": pick(random, "disabled", "disabled", "next_step", "same_step"),
        "next": pick(random, True, True, False),
        "flags": pick(random, "apart", "apart", "both", "no timeouts"),
        "copies": pick(random, "one", "one", "interleaved", "time first", "copies first"),
        "form": pick(random, "plain", "slashes", "groups", "structured"),
        "actions": pick(random, "ints", "floats", "column", "columns"),
        "floats": pick(random, False, True),
        "unfilled": pick(random, 0, 0, 30),
    }
    stays = way["autoreset"] == "disabled" and way["task"] != "cards"
    way["repeats"] = pick(random, 0, 2) if stays else 0
    if way["task"] == "noise" and way["copies"] == "interleaved":
        way["next"] = True  # Nothing else could show that these rows are interleaved.
    if way["task"] == "corridor":
        way["unfilled"] = 0  # Its own steps can be all zeros.
    return way


def write(random, way, folder):
    """Returns the file, its true episodes, and the flags that describe it."""
    count, rows = 1 if way["copies"] == "one" else int(random.integers(2, 6)), 200
    logs, shown = zip(*(lane(random, way, rows) for _ in range(count)), strict=True)
    arrays = {name: np.stack([log[name] for log in logs], axis=1) for name in logs[0]}
    episodes = [each for some in shown for each in some]
    if way["flags"] == "both":
        arrays["terminals"] |= arrays["timeouts"]
    if way["actions"] == "columns":
        arrays["actions"] = np.stack([arrays["actions"], 2 * arrays["actions"]], axis=-1)
        for each in episodes:
            each.actions = np.stack([each.actions, 2 * each.actions], axis=-1)
    elif way["actions"] != "ints":
        arrays["actions"] = np.float32(arrays["actions"])[
            (..., None)[: 1 + (way["actions"] == "column")]
        ]
    for name in ("terminals", "timeouts") * way["floats"]:
        arrays[name] = np.float32(arrays[name])
    arrays = {k: np.concatenate([v, 0 * v[: way["unfilled"]] + 0]) for k, v in arrays.items()}
    if way["copies"] == "copies first":
        arrays = {name: values.swapaxes(0, 1) for name, values in arrays.items()}
    elif way["copies"] != "time first":
        arrays = {name: values.reshape(-1, *values.shape[2:]) for name, values in arrays.items()}
    for name in ["timeouts"] * (way["flags"] == "no timeouts") + ["next_observations"] * (
        not way["next"]
    ):
        del arrays[name]
    for name in [name for name in arrays if "observations" in name and way["form"] != "plain"]:
        state = arrays.pop(name)
        parts = {"state": state, "action_mask": np.int8(state.any() * np.ones(state.shape))}
        if way["unfilled"] or way["actions"] == "columns":
            parts = {"state": state, "twice": 2 * state}
        if way["form"] == "structured":
            arrays[name] = np.zeros(
                state.shape[:-1], [(k, v.dtype, (3,)) for k, v in parts.items()]
            )
            for key, part in parts.items():
                arrays[name][key] = part
        else:
            arrays |= {f"{name}/{key}": part for key, part in parts.items()}
    truth = {
        "autoreset": way["autoreset"],
        "num_envs": count,
        "time_axis": int(way["copies"] == "copies first"),
        "max_episode_steps": LIMIT,
        "at_limit": "truncated" if way["flags"] == "both" else "terminated",
        "repeated_flags": "drop" if way["repeats"] else "episodes",
    }
    name = "log.hdf5" if way["form"] == "groups" else "log.npz"
    return save(folder / name, arrays), episodes, truth


@pytest.mark.parametrize("seed", range(120))
def test_a_log_gives_its_true_episodes_back_or_is_refused_with_a_flag(tmp_path, seed):
    random = np.random.default_rng(seed)
    way = choose(random)
    path, episodes, truth = write(random, way, tmp_path)
    flags = settle(truth, path, tmp_path / "out")
    assert stored(tmp_path / "out") == sorted(each.plain() for each in episodes), (way, flags)
    if way["task"] == "drift" and way["next"] and way["flags"] != "no timeouts":
        assert not flags, way
    action = Archive(str(tmp_path / "out"), 30).spec.spaces.action
    assert action == (
        MultiDiscrete((2,), (3, 5), (0, 0)) if way["actions"] == "columns" else Discrete(3)
    )


@pytest.mark.parametrize("task", saved_logs.TASKS)
@pytest.mark.parametrize("autoreset", ["disabled", "next_step"])
@pytest.mark.parametrize("order", [(0, 1, 2, 1), (2, 0, 1)])
@pytest.mark.parametrize("together", [False, True])
def test_a_log_that_grew_is_stored_once(tmp_path, task, autoreset, order, together):
    random = np.random.default_rng(0)
    lanes = [[play(random, task) for _ in range(40)] for _ in range(2)]
    for each in lanes:
        each[7:9] = [each[3], each[3]]  # These were really played three times.
    rows = [as_rows(each, autoreset) for each in lanes]
    steps = [row for pair in zip(*rows, strict=False) for row in pair]
    sizes = [len(steps) // 8 * 2, len(steps) // 4 * 2, len(steps)]
    paths = [save(tmp_path / f"{n}.npz", as_arrays(steps[: sizes[n]])) for n in order]
    truth = {"repeated_flags": "episodes", "autoreset": autoreset}
    settle(truth, tmp_path / "2.npz", tmp_path / "alone")
    for some in [paths] if together else [[path] for path in paths]:
        settle(truth, *some, tmp_path / "out")
    assert stored(tmp_path / "out") == stored(tmp_path / "alone")
    assert stored(tmp_path / "out").count(lanes[0][3].plain()) >= 3


@pytest.mark.parametrize("task", saved_logs.TASKS)
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2, 1)])
@pytest.mark.parametrize("seed", range(2))
def test_windows_of_one_log_that_overlap_give_its_episodes_once(tmp_path, task, order, seed):
    random = np.random.default_rng(seed)
    episodes = [play(random, task) for _ in range(150)]
    rows = as_rows(episodes)
    fifth = len(rows) // 5
    windows = [rows[: 2 * fifth], rows[fifth : 4 * fifth], rows[3 * fifth :]]
    for number in order:
        path = save(tmp_path / "window.npz", as_arrays(windows[number]))
        settle({"repeated_flags": "episodes"}, path, tmp_path / "out")
    assert stored(tmp_path / "out") == sorted(each.plain() for each in episodes)


@pytest.mark.parametrize("task", saved_logs.TASKS)
@pytest.mark.parametrize("limit", [1, LIMIT])
def test_logs_that_were_played_apart_lose_no_episode_that_they_share(tmp_path, task, limit):
    random = np.random.default_rng(0)
    logs = [[play(random, task, limit) for _ in range(40)] for _ in range(8)]
    paths = [save(tmp_path / f"{n}.npz", as_arrays(as_rows(log))) for n, log in enumerate(logs)]
    truth = {"repeated_flags": "episodes", "autoreset": "disabled"}
    for some in (paths[:4], paths[4:], paths[::-1]):
        settle(truth, *some, tmp_path / "out")
    assert stored(tmp_path / "out") == sorted(each.plain() for log in logs for each in log)


@pytest.mark.parametrize(("overlap", "count"), [("skip", 12), ("keep", 22)])
def test_logs_of_one_repeated_episode_need_the_flag(tmp_path, overlap, count):
    episode, out = play(np.random.default_rng(0), "drift"), tmp_path / "out"
    paths = [save(tmp_path / f"{n}.npz", as_arrays(as_rows([episode] * n))) for n in (10, 12)]
    assert "Added 10" in run_import(paths[0], out)
    assert "Added 0" in run_import(paths[0], out)
    assert settle({"overlap": overlap}, paths[1], out)
    assert "Added 0" in run_import(paths[1], out, f"--overlap={overlap}")
    assert stored(out) == [episode.plain()] * count
