import shutil
import signal

import pytest

from common.wire import key
from tests.support import namespaces
from tests.support.processes import CHEAP, ENDLESS, TOYS, assert_rows_go_forward, trains_on

EXPERIMENT = ["--env=Paced-v0", TOYS, *CHEAP, *ENDLESS]


@pytest.fixture
def hosts():
    with namespaces.two_hosts() as made:
        yield made


def test_another_host_needs_the_key_and_cannot_reach_a_launcher_at_all(start, tmp_path, hosts):
    here, there = hosts
    command = start("chorus", "train", *EXPERIMENT, "--root_dir=run", first=here.enter)
    flags = [*EXPERIMENT, "--root_dir=server", "--port=8008", "--metrics_port=9090"]
    by_hand = start("chorus-replay-server", *flags, first=here.enter)
    by_hand.says("Serving")
    assert there.reaches(here, 8008) and not there.reaches(here, 9090)
    address = f"--replay_buffer_server_address={here.address}:8008"
    status = ["chorus", "status", address]
    copy = {key.VARIABLE: str(tmp_path / "copy")}
    start(*status, env=copy, first=there.enter).refuses("has a different key")
    shutil.copy(key.path(), tmp_path / "copy")
    start(*status, env=copy, first=there.enter).ends_with(0, "dqn on Paced-v0")
    trains_on(tmp_path / "run")
    port = (tmp_path / "run" / "server_address").read_text().split()[0].split(":")[1]
    assert not there.reaches(here, port)
    assert "authentication" not in command.output


def test_a_run_goes_on_after_the_server_was_cut_off(start, tmp_path, hosts):
    here, there = hosts
    flags = [*EXPERIMENT, "--root_dir=server", "--port=8008", "--interface=eth0"]
    server = start("chorus-replay-server", *flags, first=there.enter)
    address = f"--replay_buffer_server_address={there.address}:8008"
    learner = start("chorus-learner", address, "--root_dir=run", "--threads=1", first=here.enter)
    actor = start("chorus-actor", address, TOYS, first=here.enter)
    trains_on(tmp_path / "run")
    assert not there.reaches(namespaces.Host(there.name, "127.0.0.1"), 8008)
    for command in (learner, actor):
        command.skip_output()
    there.run("ip", "link", "set", "eth0", "down")
    for command in (learner, actor):
        command.says("Waiting for the replay server")
    there.run("ip", "link", "set", "eth0", "up")
    trains_on(tmp_path / "run", 200)
    assert_rows_go_forward(tmp_path / "run")
    server.send(signal.SIGTERM)
    server.ends_with(143, "Checkpointed replay")
    assert "authentication" not in server.output
