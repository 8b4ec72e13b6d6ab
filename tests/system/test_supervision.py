"""What a cluster's supervisor relies on: probes, metrics, exit statuses and the run's end."""

import os
import signal
import socket
import time

from prometheus_client.parser import text_string_to_metric_families

from replay_server import port
from tests.support.network import get
from tests.support.processes import ENDLESS, sets, trains_on, until


def metrics(number):
    families = text_string_to_metric_families(get(number, "/metrics")[1])
    return {sample.name: sample.value for family in families for sample in family.samples}


def test_waiting_is_healthy_and_freezing_is_not(cluster):
    ports = {role: port.pick_free() for role in ("learner", "actor", "server")}
    flags = {role: [f"--metrics_port={n}", "--stall_seconds=5"] for role, n in ports.items()}
    learner, actor = cluster.learner(*flags["learner"]), cluster.actor(*flags["actor"])
    for role, command in [("learner", learner), ("actor", actor)]:
        command.says("Waiting for the replay server")
        time.sleep(1.5)
        until(lambda role=role: metrics(ports[role])["chorus_silent_seconds"] < 1)
        until(lambda role=role: get(ports[role], "/healthz")[0] == 200)
        assert get(ports[role], "/readyz")[0] == 503

    server = cluster.server(*ENDLESS, *flags["server"])
    trains_on(cluster.learner_dir)
    for role, names in {
        "learner": ["train_steps_total", "env_steps_total", "loss", "time_learner_train"],
        "actor": ["actor_steps_total", "actor_episodes_total", "actor_policy_seconds_total"],
        "server": ["replay_size", "replay_samples_total", "weight_pulls_total"],
    }.items():
        for name in [*(f"chorus_{name}" for name in names), "process_resident_memory_bytes"]:
            until(lambda role=role, name=name: metrics(ports[role]).get(name), lambda n=name: n)
        until(lambda role=role: get(ports[role], "/readyz")[0] == 200)

    frozen = [learner.pid, server.pid, actor.child("chorus-evaluator").pid]
    for number, status in [(signal.SIGSTOP, 503), (signal.SIGCONT, 200)]:
        for pid in frozen:
            os.kill(pid, number)
        until(lambda status=status: {get(n, "/healthz")[0] for n in ports.values()} == {status})
    actor.kill()
    until(lambda: not actor.family())


def test_a_busy_metrics_port_is_refused(cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cluster.actor(f"--metrics_port={taken.getsockname()[1]}").refuses("Pick another")


def test_a_failed_run_and_a_passed_deadline_get_the_give_up_status(cluster):
    status = "--give_up_status=3"
    cluster.actor(status, "--deadline_seconds=1").ends_with(3, "Gave up waiting")
    diverge = sets("algorithm.reward_scale=1e38")
    roles = [
        cluster.server(status, "--await_farewell", *diverge),
        cluster.learner(status),
        cluster.actor(status),
    ]
    for command in roles:
        command.ends_with(3, "diverged")


def test_the_server_keeps_the_end_for_an_actor_that_is_away_even_through_a_kill(cluster):
    flags = ["--await_farewell", "--linger_seconds=0", "--samples_per_insert=0"]
    flags += sets("stop.train_steps=100", "eval.episodes=0", "actor.initial_collect_steps=400")
    server, actor = cluster.server(*flags), cluster.actor()
    actor.says("Waiting for the learner's first weights")
    actor.kill()
    cluster.learner().ends_with(0)
    server.says("Waiting for an actor to hear")
    server.kill()
    server = cluster.server(*flags)
    cluster.actor(task=1).ends_with(0, "The run has ended")
    server.ends_with(0)
    cluster.server(*flags).says("Waiting for a learner")


def test_a_learner_that_ends_while_the_server_is_away_waits_to_tell_it(cluster):
    flags = sets("stop.seconds=20", "eval.episodes=0")
    server, learner, actor = cluster.server(*flags), cluster.learner(), cluster.actor()
    until((cluster.learner_dir / "metrics.jsonl").exists)  # Its clock has just started.
    server.kill()
    learner.says("Run finished")
    for command in (cluster.server(*flags, "--await_farewell"), learner, actor):
        command.ends_with(0)
