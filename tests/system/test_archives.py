"""Actors that write archives, and runs that learn from them."""

import json
import signal

import pytest

from tests.support import archives
from tests.support.manifests import by_name, parsed
from tests.support.processes import CHEAP, ENDLESS, TOYS, rows, sets, small, summary, until
from tests.support.s3 import S3

NUMBERED = ["chorus", "train", "--env=Numbered-v0", TOYS, "--root_dir=run"]
ARCHIVED = sets("archive.uri=data", "archive.flush_seconds=0.2", "eval.episodes=0")


def shards(folder):
    return len(list(folder.glob("*.gz")))


def test_an_actor_archives_every_episode_with_its_policys_train_step(start, tmp_path):
    start(*NUMBERED, *CHEAP, *ARCHIVED, *sets("stop.episodes=500")).ends_with(0)
    episodes, ended = archives.read(tmp_path / "data"), summary(tmp_path / "run")
    archives.assert_numbered_whole(episodes)
    assert len(episodes) == ended["episodes"]
    steps = {int(step) for each in episodes for step in each.steps["train_step"][:-1]}
    assert min(steps) == -1 and 0 < max(steps) <= ended["train_steps"]  # The warm-up is random.


def test_episodes_stay_whole_and_single_through_kills_and_an_outage(start, tmp_path):
    data, own = tmp_path / "data", sets("replay.samples_per_insert=0", "actor.num_envs=64")
    command = start(*NUMBERED, "--algorithm=random", *small("random"), *ARCHIVED, *ENDLESS, *own)
    for title in ("chorus-archiver", "chorus-actor"):
        count = shards(data)
        until(lambda count=count: shards(data) > count + 1, lambda: command.output)
        command.child(title).kill()
    command.says("The archiver was killed")
    count = shards(data)
    until(lambda: shards(data) > count + 3, lambda: command.output)
    data.rename(tmp_path / "away")
    data.touch()
    command.says("trying again")
    command.says("The archive is behind")
    command.send(signal.SIGTERM)
    command.ends_with(143)

    def said():  # On a busy machine the archiver outlasts the command, and writes to the log.
        return command.output + "".join(each.read_text() for each in tmp_path.glob("run/logs/*"))

    advice = "did not reach the archive. Deliver them with: chorus episodes copy"
    until(lambda: advice in said(), said)
    assert advice in command.output or "The archiver is still at work" in command.output
    data.unlink()
    (tmp_path / "away").rename(data)
    before = len(archives.read(data))
    start("chorus", "episodes", "copy", "run/undelivered_episodes", "data").ends_with(0)
    episodes = archives.read(data)
    archives.assert_numbered_whole(episodes)
    assert len(episodes) > before + 1000


@pytest.fixture(scope="module")
def log(start_for_module, shared):
    """Match-v0 played at random."""
    collect = ["chorus", "collect", "--env=Match-v0", TOYS, "--policy=random", "--episodes=600"]
    return shared("log", lambda to: start_for_module(*collect, f"--output={to}").ends_with(0))


def test_an_offline_run_needs_no_actor_and_no_environment(start, tmp_path, log):
    train = [
        "chorus",
        "train",
        "--root_dir=run",
        *small("crr", offline=True),
        *sets(f"dataset.uri={log}"),
    ]
    train += sets(
        "algorithm.learning_rate=0.01", "replay.capacity=400", "eval.episodes=0"
    )  # So it streams.
    start(*train, *sets("stop.train_steps=200")).ends_with(0, f"Training crr on {log}")
    start(*train, *sets("stop.train_steps=400")).ends_with(
        0, "Resuming", ": 400 updates", "Estimated return 1.0", "eval --root_dir=run --env=YOUR_ENV"
    )
    assert summary(tmp_path / "run")["env_steps"] == 0
    last = rows(tmp_path / "run")[-1]
    assert (last["estimated_return"], last["estimate_train_steps"]) == (1, 400)
    judge = ["chorus", "eval", "--root_dir=run", f"--dataset={log}"]
    judged = json.loads(start(*judge, "--json").ends_with(0).output)
    assert [judged["estimated_return"], *judged["interval"]] == pytest.approx([1] * 3, abs=1e-3)
    assert judged["logged_return"] == pytest.approx(1 / 3, abs=0.1)
    start(*judge, "--episodes=3").refuses("Leave out --episodes")
    assert not list((tmp_path / "run").glob("logs/actor*"))
    start("chorus", "eval", "--root_dir=run").refuses("Name an environment with --env")
    again = ["chorus", "collect", "--root_dir=run", "--env=Match-v0", TOYS, "--output=better"]
    start(*again, "--episodes=30").ends_with(0, "30 steps, mean return 1.")
    assert json.loads(start("chorus", "episodes", "better", "--json").ends_with(0).output)[
        "train_steps"
    ] == [400, 400]


def test_an_offline_run_with_an_environment_is_evaluated_as_it_trains(start, tmp_path, log):
    train = [
        "chorus",
        "train",
        "--algorithm=cql",
        TOYS,
        "--root_dir=run",
        *small("cql", offline=True),
    ]
    train += sets(
        f"dataset.uri={log}",
        "stop.eval_return=1",
        "eval={interval_train_steps = 50, episodes = 32}",
    )
    start(*train, "--env=Ring-v0").refuses("but the environment has")
    start(*train, "--env=Match-v0", *sets("algorithm.conservatism=0.1")).ends_with(0, "Solved")


def test_a_prefill_is_in_replay_before_the_first_step_and_is_no_step(start, tmp_path, log):
    train = ["chorus", "train", "--env=Match-v0", TOYS, "--root_dir=run", *CHEAP]
    train += sets(f"dataset={{uri = '{log}', prefill = true}}", "eval.episodes=0")
    train += sets("actor.num_envs=2")  # An episode counts while its rows still wait in the writer.
    for steps in (200, 600):
        start(*train, *sets(f"stop.episodes={steps}")).ends_with(0)
        last = rows(tmp_path / "run")[-1]
        # Each episode is a step and a final observation.
        assert last["replay_size"] == pytest.approx(2 * (600 + steps), abs=100)
        assert last["env_steps"] == pytest.approx(steps, abs=50)


def test_an_archive_on_s3_reads_back_the_same_and_is_all_that_a_cluster_needs(start, tmp_path, log):
    own, uri = S3(start, tmp_path).environment, "s3://bucket/my logs"
    for source, destination in [(log, uri), (uri, "back")]:
        start("chorus", "episodes", "copy", source, destination, env=own).ends_with(0, "Added 600")
    back = archives.read(tmp_path / "back")
    assert archives.as_bytes(back) == archives.as_bytes(archives.read(log))
    k8s = ["chorus", "k8s", "--image=i", "--name=n", "--secret=keys", *sets(f"dataset.uri={uri}")]
    objects = by_name(parsed(start(*k8s, env=own).ends_with(0).output))
    jobs = {name: "'keys'" in repr(each) for name, each in objects.items() if "Job" in name}
    assert jobs == {"Job/n-server": True, "Job/n-learner": True}


def test_a_damaged_dataset_stops_the_run_and_is_named(start, tmp_path):
    archives.write(tmp_path / "data", archives.VECTORS, [])
    (tmp_path / "data" / "b.tfrecord.gz").write_bytes(b"")
    start("chorus", "train", "--root_dir=run", *sets("dataset.uri=data")).refuses(
        "b.tfrecord.gz is damaged"
    )
