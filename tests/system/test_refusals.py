"""Processes that must not join a run, and data on the server that must not be trusted."""

import concurrent.futures
import pickle
import shutil
import signal
import socket

import grpc
import msgspec
import numpy as np
import pytest
import reverb
import tensorflow as tf

from common.wire import key, messages, private_socket, tables, tunnel
from replay_server import confinement, port
from tests.support import toy_envs
from tests.support.processes import CHEAP, ENDLESS, TOYS, sets, summary, trains_on


def test_a_busy_port_is_refused(cluster, tmp_path):
    with socket.create_server(("127.0.0.1", cluster.port)):
        cluster.server().refuses(f"Port {cluster.port} is already in use")
    cluster.server().says("Serving")
    cluster.server_dir = tmp_path / "second"
    cluster.server().refuses("already in use")
    assert not cluster.server_dir.exists()


def test_a_second_learner_is_refused_and_the_first_goes_on(cluster, tmp_path):
    first_dir = cluster.learner_dir
    cluster.server(*ENDLESS), cluster.actor()
    first = cluster.learner()
    trains_on(first_dir)
    same_folder = cluster.learner()
    cluster.learner_dir = tmp_path / "second"
    cluster.learner().ends_with(1, "already has a learner")
    same_folder.ends_with(1, "in use by a learner")
    trains_on(first_dir)
    first.send(signal.SIGTERM)
    first.ends_with(143)
    cluster.learner().refuses("belongs to another run")


def test_a_learner_that_thaws_after_a_takeover_stands_down(cluster, tmp_path):
    cluster.server(*ENDLESS, *sets("checkpoint.interval_seconds=0.5")), cluster.actor()
    first = cluster.learner()
    first.says("Checkpointed update")
    first.send(signal.SIGSTOP)
    cluster.learner_dir = shutil.copytree(cluster.learner_dir, tmp_path / "copy")
    cluster.learner().says("Training dqn")
    first.send(signal.SIGCONT)
    first.ends_with(2, "Another learner has taken over")
    trains_on(cluster.learner_dir)


def test_a_server_of_another_run_is_named_as_such(cluster, tmp_path):
    server, learner, actor = cluster.server(*ENDLESS), cluster.learner(), cluster.actor()
    trains_on(cluster.learner_dir)
    server.kill()
    cluster.server_dir = tmp_path / "other"
    cluster.server(env="Acrobot-v1")
    for command in (learner, actor):
        command.refuses("belongs to another run", "env.id")
    cluster.learner().refuses("holds another run", "env.id")


def test_a_second_run_on_the_same_folder_is_refused(start, tmp_path, cluster):
    command = ["chorus", "train", "--env=Paced-v0", "--root_dir=run", TOYS, *CHEAP, *ENDLESS]
    start(*command)
    trains_on(tmp_path / "run")
    cluster.server_dir = tmp_path / "run"
    second, by_hand = start(*command), cluster.server(*ENDLESS)
    second.ends_with(1, "run is in use")
    by_hand.ends_with(1, "run is in use")
    trains_on(tmp_path / "run")


def test_an_actor_with_other_environment_code_is_refused(cluster, tmp_path):
    cluster.server(env="Ring-v0")
    edited = tmp_path / "toy_envs.py"
    shutil.copy(toy_envs.__file__, edited)
    edited.write_text(edited.read_text().replace("self._states + 1", "self._states + 2"))
    cluster.actor(f"--imports={edited}").refuses("toy_envs", "differs from the server's")
    cluster.actor("--imports=").refuses("Unknown environment 'Ring-v0'", "--imports")
    cluster.actor(f"--imports={edited}", "--allow_changed_imports").says("Collecting")


@pytest.mark.parametrize(
    ("greeting", "message"), [("chorus/99/1", "protocol version 99"), ("other", "not a Chorus one")]
)
def test_an_incompatible_server_is_named_as_such(cluster, tmp_path, greeting, message):
    table = reverb.Table.queue(
        tables.DESCRIPTION, 1, signature=tf.TensorSpec((), tf.string, greeting)
    )
    private = private_socket.make()
    checkpointer = reverb.checkpointers.DefaultCheckpointer(str(tmp_path / "r"))
    server = confinement.start([table], checkpointer, private)
    tunnel.serve(port.listen(cluster.port, "lo"), private, key.load())
    for command in (cluster.actor(), cluster.learner()):
        command.refuses(message)
    server.stop()


def test_a_server_without_tls_is_named_as_such(cluster):
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
    server.add_insecure_port(cluster.address)
    server.start()
    cluster.actor().refuses("not a Chorus one", "a release that had no key")
    server.stop(None)


class Trap:
    def __init__(self, path):
        self._path = path

    def __reduce__(self):
        return open, (str(self._path), "w")


def test_a_tampered_description_is_an_error_and_runs_nothing(cluster, tmp_path):
    cluster.server()
    connection = cluster.connect()
    real = connection.read(tables.DESCRIPTION, messages.Description)
    sprung = tmp_path / "sprung"
    (tmp_path / "trap.py").write_text(f"open({str(sprung)!r}, 'w')")
    (tmp_path / "harmless.py").touch()  # Importing it puts its folder, and the trap, within reach.

    def edited(old, new):
        record = msgspec.structs.replace(
            real.experiment, config=real.experiment.config.replace(old, new)
        )
        return messages.encode(msgspec.structs.replace(real, experiment=record))

    for payload, message in [
        (pickle.dumps(Trap(sprung), 0), "malformed Description"),
        (b"[" * 100_000, "malformed Description"),
        (edited("Paced-v0", "trap:Env-v0"), "may not name a module"),
        (edited('"dqn"', '"trap"'), "Unknown algorithm"),
        (edited("capacity = ", "capacity = -"), "replay.capacity"),
        (messages.encode(real).replace(b'"shape":[4]', b'"shape":[99999,99999]'), "more than"),
    ]:
        connection.insert(tables.DESCRIPTION, [payload])
        actor = cluster.actor("--imports=harmless.py", task=1).ends_with(1, message)
        assert "Traceback" not in actor.output
    assert not sprung.exists()


def test_malformed_reports_scores_and_weights_are_skipped(cluster):
    cluster.server(*ENDLESS, *sets("stop.eval_return=1e6"))
    learner, actor = cluster.learner(), cluster.actor()
    trains_on(cluster.learner_dir)
    good = messages.encode(messages.Report("a", 0, "collect"))
    score = messages.encode(messages.Evaluation(1e9, 0, 1, 1, 1, 0))
    for table, columns in [
        (tables.REPORTS, [b"not json"]),
        (tables.REPORTS, [np.zeros(3)]),
        (tables.REPORTS, [good.replace(b'"resets":0', b'"resets":-5')]),
        (tables.REPORTS, [good + b" " * 100_000]),
        (tables.EVALUATIONS, [score, np.zeros(3)]),
        (tables.STATE, [b"{}"]),
        (tables.VARIABLES, [np.zeros(3)]),
        (tables.EXPERIENCE, [np.zeros(3)]),
    ]:
        cluster.connect().insert(table, columns)
    learner.says("Skipped an evaluation")
    trains_on(cluster.learner_dir, 200)
    assert actor.status is None and "Skipped: " in learner.output
    learner.send(signal.SIGTERM)
    learner.ends_with(143)
    assert (summary(cluster.learner_dir)["eval_return"] or 0) <= 500
