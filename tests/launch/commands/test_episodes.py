"""chorus collect and chorus episodes."""

import importlib
import json
import shutil
import warnings

import gymnasium
import h5py
import numpy as np
import pytest

from common.archive.archive import Archive
from common.archive.episode import Layout
from launch.episode_tools import importing
from launch.episode_tools.sources import Conventions
from tests.support import archives, experiments
from tests.support.bigtable import Emulator
from tests.support.processes import ROOT, TOYS

COLLECT = ["chorus", "collect", "--env=Numbered-v0", TOYS, "--policy=random", "--output=data"]


def summary(start, uri, **options):
    return json.loads(start("chorus", "episodes", uri, "--json", **options).ends_with(0).output)


def test_collect_records_whole_episodes_and_adds_only_those_missing(start, tmp_path):
    faults = "--set=env.kwargs={fault = 'raise', fault_rate = 0.2}"
    start(*COLLECT, faults, "--episodes=20").ends_with(0, "Added 20 episodes to data")
    start(*COLLECT, faults, "--episodes=50").ends_with(0, "Added 30", "had 20 of them already")
    episodes = archives.read(tmp_path / "data")
    archives.assert_numbered_whole(episodes)
    lengths, found = [each.rows - 1 for each in episodes], summary(start, "data")
    assert (found["episodes"], found["steps"], found["env"]) == (50, sum(lengths), "Numbered-v0")
    assert found["return"]["mean"] == pytest.approx(np.mean([n * (n + 1) / 2 for n in lengths]))
    assert (found["length"]["min"], found["length"]["max"]) == (min(lengths), max(lengths))
    start(*COLLECT, "--episodes=1", "--env=Ring-v0").refuses("Pick another archive")


def test_a_copy_goes_through_bigtable_unchanged_and_names_what_is_damaged(start, tmp_path):
    emulator, table = Emulator(start), "bigtable://p/i/t"
    episodes = archives.noise(archives.NESTED, 40)
    archive = archives.write(tmp_path / "a", archives.NESTED, episodes[:1])
    (bad,) = (tmp_path / "a").glob("*.gz")
    whole = bad.read_bytes()
    bad.write_bytes(whole[:50])
    archive.add(episodes[1:])

    def copy(*names):
        return start("chorus", "episodes", "copy", *names, env=emulator.environment)

    copy("a", table).ends_with(1, "Added 39", f"{bad} is damaged")
    bad.write_bytes(whole)
    copy("a", table).ends_with(0, "Added 1 episode to", "had 39")
    copy(table, "b").ends_with(0, "Added 40")
    emulator.server.stop(0)
    assert archives.as_bytes(archives.read(tmp_path / "b")) == archives.as_bytes(episodes)


SHARD = {
    "observations": np.arange(7, dtype=np.float32)[:, None],
    "actions": np.array([0, 1, 2, 0, 1, 0, 1]),
    "rewards": np.arange(7.0),
    "terminals": np.array([0, 1, 0, 0, 0, 0, 0]),
    "timeouts": np.array([0, 0, 0, 0, 1, 0, 0]),
}
JUMPS = {"next_observations": np.float32([[1], [10], [3], [30], [40], [6], [60]])}


@pytest.mark.parametrize(
    ("name", "more", "expected"),
    [
        # A timeout's and the file's last steps have no outcome, and give the final observations.
        ("a.npz", {}, [([0, 1, 1], True), ([2, 3, 4], False), ([5, 6], False)]),
        (
            "a.hdf5",
            JUMPS,
            [([0, 1, 10], True), ([2, 3, 30], False), ([4, 40], False), ([5, 6, 60], False)],
        ),
    ],
)
def test_d4rl_arrays_are_cut_into_episodes(start, tmp_path, name, more, expected):
    if name.endswith("npz"):
        np.savez(tmp_path / name, **SHARD)
    else:
        with h5py.File(tmp_path / name, "w") as file:
            file.update(SHARD | more)
    start("chorus", "episodes", "import", name, name, "out").ends_with(0, f"Added {len(expected)}")
    steps = [each.steps for each in archives.read(tmp_path / "out")]
    assert [(s["observation"][:, 0].tolist(), s["is_terminal"][-1]) for s in steps] == expected
    for each in steps:
        rows = each["observation"][:-1, 0].astype(int)
        assert each["reward"][:-1].tolist() == rows.tolist()
        assert each["action"][:-1].tolist() == SHARD["actions"][rows].tolist()
    assert summary(start, "out")["action"] == "Discrete(3)"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"terminals": None}, "lacks terminals"),
        ({"terminals": np.full(7, np.nan)}, "terminals are NaN"),
        ({"timeouts": np.full(7, np.inf)}, "timeouts are NaN or infinite"),
        ({"actions": np.zeros(6)}, "actions have the shape (6,), for 7 rewards"),
        ({"rewards": np.zeros((7, 2))}, "rewards have the shape"),
        ({"observations": np.zeros((7, 2))}, "observation has the shape (3, 2), not (3, 1)"),
        ({"rewards": np.full(7, np.nan)}, "reward is NaN"),
        ({"actions": np.full(7, 0.5)}, "Discrete(3) cannot hold"),
        ({"observations": np.array([{}] * 7)}, "cannot be read without running code"),
        (None, "cannot be read"),
    ],
)
def test_a_bad_shard_is_named_and_nothing_is_imported(refused, tmp_path, change, cause):
    (tmp_path / "shards").mkdir()
    np.savez(tmp_path / "shards" / "a.npz", **SHARD)
    bad = tmp_path / "shards" / "b.npz"
    np.savez(bad, **{k: v for k, v in (SHARD | (change or {})).items() if v is not None})
    if change is None:
        bad.write_bytes(bad.read_bytes()[:300])
    refused(["episodes", "import", "shards", "out"], "shards/b.npz", cause)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_a_minari_dataset_is_imported_whole(start, tmp_path, monkeypatch, data_format):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    env, buffers = gymnasium.make("Blackjack-v1"), []
    for seed in range(6):
        steps = [(env.reset(seed=seed)[0], 0.0, False)]
        while not steps[-1][2]:
            steps.append(env.step(seed % 2)[:3])
        seen, rewards, ends = zip(*steps, strict=True)
        count, seen = len(steps) - 1, tuple(np.transpose(seen))
        own = {
            "rewards": [*rewards[1:]],
            "terminations": [*ends[1:]],
            "truncations": [False] * count,
        }
        buffers.append(EpisodeBuffer(observations=seen, actions=np.full(count, seed % 2), **own))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = minari.create_dataset_from_buffers(
            "cards/random-v0", buffers, env, data_format=data_format
        )
    path = {"MINARI_DATASETS_PATH": str(tmp_path / "minari")}
    start("chorus", "episodes", "import", "minari:cards/random-v0", "out", env=path).ends_with(0)
    for ours, original in zip(archives.read(tmp_path / "out"), theirs, strict=True):
        np.testing.assert_array_equal(
            [ours.steps[f"observation/{n}"] for n in range(3)], original.observations
        )
        np.testing.assert_array_equal(ours.steps["action"][:-1], original.actions)
        np.testing.assert_array_equal(ours.steps["reward"][:-1], original.rewards)
        assert ours.steps["is_terminal"][-1]
    folder = tmp_path / "minari" / "cards" / "random-v0"
    max(folder.rglob("*.*"), key=lambda file: (file.suffix != ".json", file.name)).write_bytes(b"x")
    start("chorus", "episodes", "import", folder, "again").refuses(str(folder), "cannot read it")


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["episodes"], "It takes one of"),
        (["episodes", "cpy", "a", "b"], "Did you mean copy"),
        (["episodes", "nowhere"], "holds no archive"),
        (["episodes", "bigtable://only/two"], "bigtable://PROJECT/INSTANCE/TABLE"),
        (["episodes", "import", "nothing.npz", "out"], "There is no nothing.npz"),
        (["collect", "--env=CartPole-v1", "--episodes=1", "--output=a"], "--policy=random"),
        (["train", "--env=CartPole-v1", "--algorithm=bc", "--root_dir=r"], "Set dataset.uri"),
        (["train", "--algorithm=ppo", "--set=dataset.uri=a", "--root_dir=r"], "fresh rollouts"),
        (["train", "--set=dataset.uri=nowhere", "--root_dir=r"], "holds no archive"),
        (["k8s", "--image=i", "--env=CartPole-v1", "--set=archive.uri=a"], "local archive.uri"),
    ],
)
def test_a_wrong_command_is_refused(refused, words, advice):
    refused(words, advice)


@pytest.mark.parametrize("name", ["hdf5_raw", "hdf5_jpeg", "arrow_raw", "arrow_jpeg"])
def test_datasets_that_minari_0_5_4_wrote_are_read(refused, tmp_path, name):
    pytest.importorskip("minari")
    shutil.unpack_archive(ROOT / "tests/data/minari_0_5_4.tar.xz", tmp_path)
    (source,) = importing.find([str(tmp_path / f"{name}-v0")], Conventions())
    (found,) = importing.Import([source], source.spaces()).new_episodes()
    assert found.steps["observation"].mean((1, 2, 3)) == pytest.approx([0, 60, 120, 180], abs=1)
    assert found.steps["reward"].tolist() == [1, 2, 3, 0]
    metadata = tmp_path / f"{name}-v0/data/metadata.json"
    metadata.write_text(metadata.read_text().replace('"0.5.4"', '"9.0.0"'))
    refused(["episodes", "import", f"{name}-v0", "out"], "Minari 9.0.0 wrote it")


def test_minari_has_what_its_download_needs():
    pytest.importorskip("minari")
    assert importlib.import_module("minari.storage.remotes.huggingface").HuggingFaceStorage


def test_an_archive_without_a_newly_found_mask_takes_masked_episodes(tmp_path):
    masked = experiments.resolved("Doors-v0", "dqn").spaces
    archive = Archive(str(tmp_path), 600)
    for described in (masked.without_mask(), masked):
        archive.open_for(described, "Doors-v0")
    seen = [np.ones((2, 3)), np.full((2, 2), 0.5)]
    archive.add([Layout(masked).build("a", seen, np.ones(1), np.ones(1), np.ones(1))])
    (found,) = archive.episodes()
    assert found.steps["observation"].tolist() == seen[1].tolist()
