"""Who can reach a real server, and what lies between it and its clients."""

import os
import shutil
import signal
import socket
import subprocess

import pytest

from common.wire import key
from replay_server import port
from tests.support.network import get
from tests.support.processes import BIN, CHEAP, ENDLESS, TOYS, trains_on, until

NOBODY = 65534


def listening(command):
    return {
        each.laddr
        for process in command.family()
        for each in process.net_connections("tcp")
        if each.status == "LISTEN"
    }


def test_each_command_with_another_key_is_told_so(cluster, start, tmp_path):
    cluster.server().says("Serving")
    other = {key.VARIABLE: str(tmp_path / "other")}
    status = start("chorus", "status", cluster.flag, env=other)
    for command in (cluster.actor(env=other), cluster.learner(env=other), status):
        command.refuses("has a different key", other[key.VARIABLE])


def test_a_server_without_a_usable_key_does_not_start(cluster, start, tmp_path):
    (tmp_path / "key").write_text("short")
    flags = ["--env=CartPole-v1", "--root_dir=run"]
    for program in (["chorus-replay-server", f"--port={cluster.port}"], ["chorus", "train"]):
        start(*program, *flags, env={key.VARIABLE: "key"}).refuses("is not a Chorus key")
    assert not (tmp_path / "run").exists()


def test_another_user_of_the_machine_is_kept_out_of_a_launchers_run(start, tmp_path):
    if os.geteuid():
        pytest.skip("becoming another user needs root")
    launcher = start("chorus", "train", "--env=Paced-v0", TOYS, *CHEAP, *ENDLESS, "--root_dir=run")
    trains_on(tmp_path / "run")
    ((host, port),) = listening(launcher)
    assert host == "127.0.0.1"
    code = f"""
import os, reverb
from common.base.errors import UsageError
from common.wire import connection, key
key.load()
b"".decode("idna")
os.setgroups([]), os.setgid({NOBODY}), os.setuid({NOBODY})
for attempt, refusal in [
    (lambda: open({str(key.path())!r}), PermissionError),
    (lambda: os.listdir("/proc/{launcher.pid}/fd"), PermissionError),
    (lambda: connection.Connection("{host}:{port}"), UsageError),
    (lambda: reverb.Client("{host}:{port}").server_info(2), reverb.errors.DeadlineExceededError),
]:
    try:
        attempt()
    except refusal:
        continue
    os._exit(1)
"""
    start("python", code, env={key.VARIABLE: str(tmp_path / "other")}).ends_with(0)
    names = {each.laddr for p in launcher.family() for each in p.net_connections("unix")}
    assert all(not name or name.startswith("/proc/self/fd/") for name in names)
    start("chorus", "status", "--root_dir=run").ends_with(0, "dqn on Paced-v0")


def test_a_run_ignores_proxies_and_survives_the_loss_of_its_relays(cluster):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        env = {"https_proxy": url, "http_proxy": url, "grpc_proxy": url, "no_proxy": ""}
        cluster.flag = cluster.flag.replace("127.0.0.1", "127.0.0.2")  # No list of ours exempts it.
        server, actor = cluster.server(*ENDLESS), cluster.actor(env=env)
        learner = cluster.learner(env=env)
        trains_on(cluster.learner_dir)
        for role in (server, learner, actor):
            relays = [each for each in role.family() if "relay.py" in " ".join(each.cmdline())]
            assert relays
            for each in relays:
                each.kill()
        trains_on(cluster.learner_dir, 300)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    os.killpg(actor.pid, signal.SIGTERM)  # As a scheduler does, and so to its relays too.
    assert actor.ends_with(143).output.count("Lost the relay") <= 2  # The two that were killed.
    server.kill()
    until(lambda: not server.family() and not actor.family())


def test_a_server_and_an_actor_may_both_be_process_1_on_loopback(cluster, start):
    alone = ["unshare", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("giving a process its own ids needs root")
    flags = ["--env=Paced-v0", TOYS, *CHEAP, "--root_dir=server", f"--port={cluster.port}"]
    start(*alone, BIN / "chorus-replay-server", *flags, "--interface=lo")
    start(*alone, BIN / "chorus-actor", cluster.flag, TOYS).says("Waiting for the learner's first")


@pytest.mark.parametrize(
    ("flags", "host"), [([], "127.0.0.1"), (["--metrics_host=127.0.0.2"], "127.0.0.2")]
)
def test_metrics_stay_on_loopback_unless_told_otherwise(cluster, flags, host):
    number = port.pick_free()
    actor = cluster.actor(f"--metrics_port={number}", *flags)
    until(lambda: get(number, "/healthz", host)[0] == 200)
    assert listening(actor) == {(host, number)}
