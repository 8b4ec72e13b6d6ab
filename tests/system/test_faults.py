"""Each role is killed, frozen or stopped in a run that was started by hand."""

import itertools
import signal
import time

import numpy as np
import psutil
import pytest

from common.storage.run_folder import RunFolder
from common.wire import tables
from common.wire.connection import inserts
from learner import checkpoints
from tests.support import experiments
from tests.support.cluster import Cluster
from tests.support.processes import (
    DEADLINE,
    ENDLESS,
    assert_rows_go_forward,
    rows,
    sets,
    summary,
    train_steps,
    trains_on,
    until,
)

ROLES = ["server", "learner", "actor"]
OFTEN = sets("checkpoint.interval_seconds=0.5", "checkpoint.replay_interval_seconds=1")


def running(cluster, *settings, env="Paced-v0"):
    """The three commands of a run that is training, and a way to start each again."""
    starters = {
        "server": lambda *more: cluster.server(*ENDLESS, *settings, *more, env=env),
        "learner": cluster.learner,
        "actor": cluster.actor,
    }
    commands = {role: start() for role, start in starters.items()}
    trains_on(cluster.learner_dir)
    return commands, starters


def saved_step(cluster):
    saved = checkpoints.load(RunFolder(cluster.learner_dir), read_only=True)
    return saved.progress.train_steps if saved else 0


def pushed_step(connection):
    return connection.sample(tables.VARIABLES)[0][-1].item()


def test_the_run_goes_on_after_each_role_is_frozen_and_after_it_is_killed(cluster):
    commands, starters = running(cluster, *OFTEN)
    for victim, witness, notice in [
        ("server", "learner", "Lost the replay server"),
        ("learner", "actor", "Waiting for the learner to sample"),
        ("actor", "learner", "Waiting for experience"),
    ]:
        commands[witness].skip_output()
        commands[victim].send(signal.SIGSTOP)
        commands[witness].says(notice)
        commands[victim].send(signal.SIGCONT)
        trains_on(cluster.learner_dir, 200)

        commands[victim].kill()
        until(lambda dead=commands[victim]: not dead.family(), lambda: "a helper outlived it")
        commands[victim] = starters[victim]()
        trains_on(cluster.learner_dir, 200)
        assert [command.status for command in commands.values()] == [None] * 3, victim
    assert_rows_go_forward(cluster.learner_dir)


def test_a_restarted_learner_pushes_nothing_older_than_its_checkpoint(cluster):
    commands, _ = running(cluster, *OFTEN)
    until(
        lambda: (
            "Checkpointed update" in commands["learner"].output
            and train_steps(cluster.learner_dir) > 200
        )
    )
    commands["learner"].kill()
    floor, connection = saved_step(cluster), cluster.connect()
    pushes = inserts(connection.info(), tables.VARIABLES)
    assert floor > 0
    learner, seen = cluster.learner(), []

    def pushed_enough():
        # The old learner's last push may be from before its last checkpoint.
        if (new := inserts(connection.info(), tables.VARIABLES) - pushes) > 0:
            seen.append(pushed_step(connection))
        return new > 5

    until(pushed_enough)
    assert min(seen) >= floor
    learner.says(f"Resuming at update {floor},")


def test_an_empty_server_gets_the_weights_while_the_learner_waits_for_data(cluster, tmp_path):
    commands, starters = running(cluster)
    commands["learner"].skip_output()
    commands["actor"].kill()
    commands["learner"].says("Waiting for experience")
    before = pushed_step(cluster.connect())
    commands["server"].kill()
    cluster.server_dir = tmp_path / "new disk"
    starters["server"]()
    connection = cluster.connect()
    until(lambda: connection.info()[tables.VARIABLES].current_size)
    assert pushed_step(connection) == before > 0
    assert connection.info()[tables.EXPERIENCE].current_size == 0
    cluster.actor()
    trains_on(cluster.learner_dir)


def test_a_restarted_actor_does_not_warm_up_again_even_on_an_empty_server(cluster):
    # The policy never changes and never explores, so only a warm-up would vary its actions.
    frozen = [
        "algorithm.epsilon_start=0",
        "algorithm.epsilon_end=0",
        "algorithm.learning_rate=1e-12",
    ]
    commands, starters = running(cluster, *sets(*frozen), env="Match-v0")
    until(lambda: rows(cluster.learner_dir)[-1]["env_steps"] > 200)
    for role in ROLES:
        commands[role].send(signal.SIGTERM if role == "learner" else signal.SIGKILL)
        commands[role].wait()
    starters["server"](*sets("replay.samples_per_insert=0", "replay.capacity=1e6"))
    actor = cluster.actor()
    actor.says("Waiting for the learner")
    cluster.learner()
    connection = cluster.connect()
    until(lambda: connection.info()[tables.EXPERIENCE].current_size > 100)
    actor.kill()
    items = experiments.all_items(connection)
    choices = {pair for item in items for pair in zip(item[1].flat, item[2].flat, strict=True)}
    assert len(choices) == 3
    seeds = {
        each.output.split("with seed ")[1].split(".")[0] for each in (commands["actor"], actor)
    }
    assert len(seeds) == 2


def test_running_processes_take_the_settings_that_the_server_comes_back_with(cluster):
    commands, starters = running(cluster)
    commands["server"].send(signal.SIGTERM)
    commands["server"].ends_with(143, "Checkpointed replay")
    limit = train_steps(cluster.learner_dir) + 200
    server = starters["server"](
        *sets(f"stop.train_steps={limit}", "algorithm.batch_size=64", "actor.num_envs=24")
    )
    commands["actor"].ends_with(0, "Collecting from 24 x")
    commands["learner"].ends_with(0)
    server.ends_with(0)
    assert summary(cluster.learner_dir)["train_steps"] == limit
    assert_rows_go_forward(cluster.learner_dir)


def test_sigterm_ends_processes_that_are_blocked_on_a_frozen_server(cluster):
    commands, _ = running(cluster)
    commands["server"].send(signal.SIGSTOP)
    reached = train_steps(cluster.learner_dir)
    for role in ("learner", "actor"):
        commands[role].send(signal.SIGTERM)
    for role in ("learner", "actor"):
        commands[role].ends_with(143)
        until(lambda role=role: not commands[role].family())
    assert saved_step(cluster) == summary(cluster.learner_dir)["train_steps"] >= reached


def test_sigterm_ends_an_actor_whose_environment_hangs(cluster, tmp_path):
    journal = tmp_path / "journal"
    cluster.server(
        *sets(f"env.kwargs={{fault = 'hang', journal = '{journal}'}}"), env="Numbered-v0"
    )
    actor = cluster.actor(task=1)
    until(lambda: journal.exists() and journal.stat().st_size == 8)
    actor.send(signal.SIGTERM)
    actor.ends_with(143)


def test_after_a_clean_stop_every_step_is_in_replay_and_counted(cluster, tmp_path):
    journal = tmp_path / "journal"
    settings = sets(
        f"env.kwargs={{journal = '{journal}', delay = 0.001, close_delay = 0.05}}",
        "eval.episodes=0",
        "replay.samples_per_insert=0",
    )
    commands, starters = running(cluster, *settings, env="Numbered-v0")
    for role in reversed(ROLES):
        commands[role].send(signal.SIGTERM)
        commands[role].ends_with(143)
    starters["server"]()
    items = experiments.all_items(cluster.connect())
    steps = np.concatenate([item[1][0][item[0][0] != 2] for item in items])
    assert len(np.unique(steps, axis=0)) == len(steps) == summary(cluster.learner_dir)["env_steps"]
    assert len(steps) == journal.stat().st_size


@pytest.fixture
def other(start, tmp_path):
    return Cluster(start, tmp_path / "other")


def test_a_deadline_ends_the_wait_for_a_server(cluster):
    for command in (cluster.learner(DEADLINE), cluster.actor(DEADLINE)):
        waiting = f"Waiting for the replay server at {cluster.address} ("
        command.ends_with(1, waiting, "Gave up", "--deadline_seconds")
        assert "Traceback" not in command.output


def test_a_deadline_ends_the_wait_for_the_other_side(cluster, other):
    for each in (cluster, other):
        each.server(*sets("actor.initial_collect_steps=1e9")).says("Serving")
    learner, actor = other.learner(DEADLINE), cluster.actor(DEADLINE, task=1)
    actor.says("Waiting for the learner to sample")
    blocked = psutil.Process(actor.pid).memory_info().rss
    time.sleep(1)
    assert psutil.Process(actor.pid).memory_info().rss < blocked + 2**23
    actor.ends_with(1, "Gave up waiting for the learner to sample")
    assert inserts(cluster.connect().info(), tables.EXPERIENCE) < 50
    learner.ends_with(1, "Gave up waiting for experience from the actors")


@pytest.mark.parametrize(
    "fault",
    [
        ["env.kwargs={fault = 'nan_observation', fault_rate = 0.2}"],
        ["env.kwargs={fault = 'hang', fault_rate = 0.004}", "env.step_timeout_seconds=2"],
    ],
    ids=["nan", "hang"],
)
def test_a_flaky_environment_costs_episodes_and_not_the_run(cluster, fault):
    commands, _ = running(cluster, *sets(*fault), env="Numbered-v0")
    until(lambda: any(row.get("lost_episodes") for row in rows(cluster.learner_dir)))
    trains_on(cluster.learner_dir)
    commands["actor"].says("The environment failed")
    assert commands["learner"].status is None
    # A row leaves out a figure that is not finite, so each row with new updates must have its loss.
    pairs = itertools.pairwise([{"train_steps": 0}, *rows(cluster.learner_dir)])
    trained = [row for before, row in pairs if row["train_steps"] > before["train_steps"]]
    assert trained and all("loss" in row for row in trained)


def test_an_environment_that_always_fails_ends_all_three(cluster):
    server = cluster.server(*sets("env.kwargs.fault=reset"), env="Numbered-v0")
    for command in (cluster.learner(), cluster.actor(), server):
        command.ends_with(1, "Traceback", "the simulator will not start")
    assert summary(cluster.learner_dir)["status"] == "failed"


def test_a_server_and_an_evaluator_do_not_wait_for_a_learner_for_ever(cluster, other):
    server = other.server(DEADLINE)
    cluster.server().says("Serving")
    evaluator = cluster.actor("--role=evaluate", DEADLINE)
    evaluator.ends_with(1, "Gave up waiting for a learner to evaluate for")
    server.ends_with(1, "Waiting for a learner", "Gave up waiting for a learner")


def test_a_run_that_only_a_score_can_end_needs_an_evaluator(cluster):
    cluster.server(*sets("stop.eval_return=475", "eval.interval_env_steps=1"))
    cluster.actor(task=1).says("Collecting")
    cluster.learner(DEADLINE).ends_with(1, "an actor that evaluates", "--task=0")
