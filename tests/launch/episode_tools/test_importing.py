"""Particular logs: real vector environments', masked ones, and those that a release imported."""

import hashlib
import io
import itertools
import json
import shutil

import gymnasium
import h5py
import numpy as np
import pytest

from common.archive import episode
from common.archive.archive import Archive
from common.archive.episode import Layout
from common.base.errors import UsageError
from common.spaces import Box, Discrete, MultiDiscrete, Spaces
from tests.support import archives
from tests.support.processes import ROOT
from tests.support.saved_logs import (
    Played,
    as_arrays,
    as_rows,
    play,
    run_import,
    save,
    settle,
    stored,
)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def episodes_of(task="drift", count=20, **options):
    random = np.random.default_rng(0)
    return [play(random, task, **options) for _ in range(count)]


def without(arrays, *names):
    return {name: values for name, values in arrays.items() if name not in names}


def spaces_of(folder):
    return Archive(str(folder), 30).spec.spaces


@pytest.mark.parametrize("env", ["CartPole-v1", "FrozenLake-v1", "Pendulum-v1"])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("flat", [False, True])
def test_a_vector_environments_log_needs_no_flag(tmp_path, out, env, mode, flat):
    options = {"vector_kwargs": {"autoreset_mode": mode}, "max_episode_steps": 20}
    envs, rows = gymnasium.make_vec(env, 3, "sync", **options), []
    counted = [gymnasium.wrappers.RecordEpisodeStatistics(each, 999) for each in envs.envs]
    envs.envs = counted
    before, _ = envs.reset(seed=0)
    envs.action_space.seed(0)
    for _ in range(250):
        after, *outcome, _ = envs.step(action := envs.action_space.sample())
        rows.append((before, action, *outcome, after))
        before = after
    arrays = as_arrays(rows)
    if flat:
        arrays = {name: values.reshape(-1, *values.shape[2:]) for name, values in arrays.items()}
    run_import(save(tmp_path / "log.npz", arrays), out)
    finished = sum(sum(each.length_queue) + each.episode_lengths for each in counted)
    truncated = (arrays["timeouts"] & ~arrays["terminals"]).sum()
    episodes = archives.read(out)
    assert sum(each.rows - 1 for each in episodes) == finished - truncated * (mode == "SameStep")
    assert sum(each.steps["is_terminal"][-1] for each in episodes) == arrays["terminals"].sum()


def test_a_file_without_time_limits_takes_them_from_the_environment(tmp_path, out):
    random = np.random.default_rng(0)
    arrays = {
        "observations": random.normal(size=(600, 3)),
        "actions": random.uniform(size=(600, 1)),
        "rewards": np.ones(600),
        "terminals": np.zeros(600),
    }
    path = save(tmp_path / "log.npz", arrays)
    with pytest.raises(UsageError, match="--max_episode_steps"):
        run_import(path, out)
    assert not out.exists()
    run_import(path, out, "--env=Pendulum-v1")
    assert [each.rows for each in archives.read(out)] == [200] * 3


@pytest.mark.parametrize("meaning", ["truncated", "terminated"])
def test_terminal_flags_that_all_come_at_one_long_length_need_the_flag(tmp_path, out, meaning):
    states = np.random.default_rng(0).normal(size=(4, 101, 3))
    episodes = [Played(each, np.arange(100) % 2, np.ones(100), True) for each in states]
    path = save(tmp_path / "log.npz", without(as_arrays(as_rows(episodes)), "timeouts"))
    assert settle({"at_limit": meaning}, path, out)
    assert [each[-1] for each in stored(out)] == [meaning == "terminated"] * 4


def test_shuffled_rows_need_the_flag_and_become_single_steps(tmp_path, out):
    rows = as_rows(episodes_of())
    np.random.default_rng(0).shuffle(rows)
    assert settle({"num_envs": 1}, save(tmp_path / "log.npz", as_arrays(rows)), out)
    assert sum(len(each[2]) for each in stored(out)) == len(rows)


def test_flags_on_the_row_after_a_reset_are_refused(tmp_path, out):
    arrays = as_arrays(as_rows(episodes_of()))
    late = {name: np.append(False, arrays[name][:-1]) for name in ("terminals", "timeouts")}
    with pytest.raises(UsageError, match="belong on the last step"):
        run_import(save(tmp_path / "log.npz", arrays | late), out)


def test_other_names_and_precisions_read_the_same(tmp_path, out):
    episodes = episodes_of()
    names = ["obs", "action", "reward", "terminated", "truncated", "next_obs"]
    arrays = dict(zip(names, as_arrays(as_rows(episodes)).values(), strict=True))
    arrays["next_obs"] = arrays["next_obs"] * np.float64([1 + 1e-12])
    run_import(save(tmp_path / "log.npz", arrays), out)
    assert stored(out) == sorted(each.plain() for each in episodes)


@pytest.mark.parametrize(
    ("change", "flag", "expected"),
    [
        (lambda a: a + 2, None, Discrete(5)),
        (lambda a: a + 20_000_000, None, Box((), "float32", (-1,), (20_000_002,))),
        (lambda a: a / 4, None, Box((), "float32", (-1,), (1,))),
        (lambda a: a - 1.0, "continuous", Box((), "float32", (-1,), (1,))),
        (lambda a: a - 1.0, "discrete", Discrete(3, -1)),
        (lambda a: np.eye(3)[a], "one_hot", Discrete(3)),
        (lambda a: np.c_[a > 0, a > 1], None, MultiDiscrete((2,), (2, 2), (0, 0), "int8", True)),
    ],
)
def test_the_kind_of_action_comes_from_the_data_or_a_flag(tmp_path, out, change, flag, expected):
    arrays = as_arrays(as_rows(episodes_of()))
    path = save(tmp_path / "log.npz", arrays | {"actions": change(arrays["actions"])})
    assert bool(settle({"actions": flag}, path, out)) == bool(flag)
    assert spaces_of(out).action == expected


@pytest.mark.parametrize("apart", [False, True])
def test_a_mask_gives_the_choices_and_must_allow_each_action(tmp_path, out, apart):
    arrays = as_arrays(as_rows(episodes_of()))
    mask = np.ones((len(arrays["rewards"]), 5), np.int8)
    if apart:
        arrays |= {"action_masks": mask, "next_action_masks": mask}
    else:
        for name in ("observations", "next_observations"):
            arrays |= {f"{name}/state": arrays.pop(name), f"{name}/action_mask": mask}
    run_import(save(tmp_path / "log.npz", arrays), out)
    described = spaces_of(out)
    assert (described.action, described.mask.shape) == (Discrete(5), (5,))
    assert described.mask_in_info == apart
    mask[:, 1] = 0
    with pytest.raises(UsageError, match="one that its mask forbids"):
        run_import(save(tmp_path / "log.npz", arrays), tmp_path / "other")


def test_a_gymnasium_mask_of_bits_is_refused(tmp_path, out):
    arrays = without(as_arrays(as_rows(episodes_of())), "next_observations")
    bits = np.c_[arrays["actions"] > 0, arrays["actions"] > 1]
    arrays |= {"actions": bits, "action_masks": np.full(bits.shape, 2)}
    with pytest.raises(UsageError, match="holds a 2"):
        run_import(save(tmp_path / "log.npz", arrays), out)


def import_as_released(arrays, folder):
    """What releases up to 16a2183 stored: an episode up to each flag, named for file and row."""
    needed = ("observations", "actions", "rewards", "terminals")
    digest = hashlib.sha256(b"".join(arrays[name].tobytes() for name in needed)).digest()
    described, episodes = Spaces(Box((3,), "float32"), Discrete(3)), []
    ends = np.flatnonzero(arrays["terminals"] | arrays["timeouts"]) + 1
    for start, stop in itertools.pairwise([0, *np.union1d(ends, len(arrays["rewards"])).tolist()]):
        own = {name: values[start:stop] for name, values in arrays.items()}
        states = np.concatenate([own["observations"], own["next_observations"][-1:]])
        steps = [states], own["actions"], own["rewards"], ~own["terminals"]
        episodes.append(Layout(described).build(episode.identify(digest, start), *steps))
    archives.write(folder, described, episodes)


@pytest.mark.parametrize("task", ["drift", "corridor"])
def test_a_log_that_a_release_imported_is_not_stored_again_even_if_it_grew(tmp_path, out, task):
    episodes = episodes_of(task, 40)
    rows = as_rows(episodes)
    import_as_released(first := as_arrays(rows[:201]), out)
    assert "Added 0" in run_import(save(tmp_path / "log.npz", first), out)
    run_import(save(tmp_path / "log.npz", as_arrays(rows)), out)
    assert stored(out) == sorted(each.plain() for each in episodes)


@pytest.mark.parametrize(("task", "more"), [("drift", 0), ("drift", 50), ("corridor", 0)])
@pytest.mark.parametrize("fault", ["next_step", "both flags"])
def test_an_archive_that_a_release_misread_a_log_into_is_left_alone(
    tmp_path, out, task, more, fault
):
    arrays = as_arrays(as_rows(episodes_of(task, 40), fault))
    if fault == "both flags":
        arrays["terminals"] |= arrays["timeouts"]
    import_as_released({name: values[:200] for name, values in arrays.items()}, out)
    before = stored(out)
    path = save(tmp_path / "log.npz", {k: values[: 200 + more] for k, values in arrays.items()})
    with pytest.raises(UsageError, match="a new archive"):
        run_import(path, out)
    assert stored(out) == before


def test_windows_of_one_endless_episode_share_no_steps(tmp_path, out):
    states = np.random.default_rng(0).normal(size=(101, 3))
    rows = as_rows([Played(states, np.arange(100) % 2, np.arange(100.0) + 1, False, False)])
    for window in (rows[30:70], rows[50:], rows[:40], rows[50:]):
        run_import(save(tmp_path / "log.npz", as_arrays(window)), out)
    assert sorted(reward for each in stored(out) for reward in each[2]) == list(range(1, 101))


@pytest.fixture
def dataset(tmp_path):
    pytest.importorskip("minari")
    shutil.unpack_archive(ROOT / "tests/data/minari_0_5_4.tar.xz", tmp_path)
    return tmp_path / "hdf5_jpeg-v0" / "data"


@pytest.mark.parametrize("lacking", [None, "observation_space", "action_space"])
def test_nothing_that_a_minari_dataset_names_is_run(tmp_path, out, dataset, lacking):
    metadata, trace = json.loads((dataset / "metadata.json").read_text()), tmp_path / "ran"
    call = {"entry_point": "os:mkdir", "kwargs": {"path": str(trace)}}
    spec = {"id": "Own-v0", "additional_wrappers": [{"name": "Own", **call}], **call}
    metadata |= dict.fromkeys(["env_spec", "eval_env_spec"], json.dumps(spec))
    (dataset / "metadata.json").write_text(json.dumps(without(metadata, lacking)))
    if lacking:
        with pytest.raises(UsageError, match=f"does not record its {lacking}.*--env"):
            run_import(dataset, out)
    else:
        assert "Added 1 episode" in run_import(dataset, out)
    assert not trace.exists()


def test_a_minari_image_is_decoded_only_as_a_jpeg(out, dataset):
    from PIL import Image

    with h5py.File(dataset / "main_data.hdf5", "a") as file:
        image, other = Image.open(io.BytesIO(file["episode_0/observations"][0])), io.BytesIO()
        image.save(other, "PNG")
        del file["episode_0/observations"]
        file["episode_0/observations"] = [np.frombuffer(other.getvalue(), np.uint8)] * 4
    with pytest.raises(UsageError, match="cannot identify image"):
        run_import(dataset, out)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_a_minari_dataset_without_spaces_takes_the_environments_and_drops_repeated_flags(
    tmp_path, out, monkeypatch, data_format
):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    steps = minari.data_collector.EpisodeBuffer(
        observations=np.arange(24, dtype=np.float32).reshape(6, 4),
        actions=np.zeros(5, int),
        rewards=[1.0, 2.0, 3.0, 4.0, 5.0],
        terminations=[False, False, True, True, True],
        truncations=[False] * 5,
    )
    minari.create_dataset_from_buffers("own-v0", [steps], "CartPole-v1", data_format=data_format)
    path = tmp_path / "own-v0/data/metadata.json"
    metadata = without(json.loads(path.read_text()), "observation_space", "action_space")
    path.write_text(json.dumps(metadata))
    run_import("minari:own-v0", out, "--env=CartPole-v1")
    assert [each[2:] for each in stored(out)] == [([1, 2, 3], True)]


@pytest.mark.filterwarnings("ignore")
def test_an_episode_that_minari_would_cut_short_is_refused(tmp_path, out, monkeypatch):
    minari, count = pytest.importorskip("minari"), 33_000
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    steps = minari.data_collector.EpisodeBuffer(
        observations=np.zeros((count + 1, 4), np.float32),
        actions=np.zeros(count, int),
        **{name: [0] * count for name in ("rewards", "terminations", "truncations")},
    )
    minari.create_dataset_from_buffers("own-v0", [steps], "CartPole-v1", data_format="arrow")
    with pytest.raises(UsageError, match="of the 33,000 steps"):
        run_import("minari:own-v0", out)
