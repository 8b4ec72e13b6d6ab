"""Each pod's exact command, environment and files, on a host of its own."""

import signal
import stat
import subprocess

import pytest

from tests.support import network as networks
from tests.support import tools
from tests.support.manifests import parsed, printed
from tests.support.pods import Nodes
from tests.support.processes import BIN, ROOT, assert_rows_go_forward, summary, trains_on, until

CARTPOLE = "--preset=cartpole_dqn"


@pytest.fixture
def network():
    sandbox = [tools.need("bwrap"), "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc"]
    nobody = [tools.need("setpriv"), "--reuid=10001", "true"]
    if subprocess.run([*sandbox, *nobody], capture_output=True).returncode:
        pytest.skip("running a pod as its own user, with its own process ids, needs root")
    if not all(path.stat().st_mode & stat.S_IROTH for path in (ROOT, ROOT / "setup.py", BIN)):
        pytest.skip("a pod's user cannot read this checkout")
    with networks.routed(4) as made:
        yield made


@pytest.fixture
def deploy(start, network, tmp_path):
    def deploy(*flags):
        objects = parsed(printed(start, *flags, cwd=ROOT / "examples"))
        pods = Nodes(objects, network.hosts, start, tmp_path).pods
        for pod in pods.values():
            pod.start()
        for pod in pods.values():
            until(lambda pod=pod: pod.passes("startup"), lambda pod=pod: pod.command.output)
        return pods, pods["learner"].volumes["data"] / "run"

    return deploy


def assert_all_end_solved(pods, run, goal=475):
    pods["learner"].command.wait()
    for pod in pods.values():
        pod.command.ends_with(0)
    assert summary(run)["status"] == "solved" and summary(run)["eval_return"] >= goal
    assert (run / "policies" / "best_policy" / "saved_model.pb").stat().st_uid == 10001
    assert_rows_go_forward(run)


def test_the_pods_solve_a_users_task_with_50_ms_of_delay_and_a_late_actor_ends_too(deploy, network):
    network.delay_seconds = 0.05
    pods, run = deploy("--imports=my_env.py", "--env=MyEnv-v0", "--num_actors=2")
    late, learner = pods["actor-1"], pods["learner"]
    # The server lingers for a fixed time, so the run may end only once the actor has started up.
    network.cut_off = {late.host.address, learner.host.address}
    late.signal(signal.SIGTERM)
    late.command.ends_with(143)
    late.start()
    late.command.says("Waiting for the replay server")
    network.cut_off = {late.host.address}
    learner.command.wait()
    network.cut_off = set()
    assert_all_end_solved(pods, run, goal=5)
    assert "Collecting" not in late.command.output


def test_the_pods_solve_through_a_partition_which_is_not_a_death(deploy, network):
    network.delay_seconds = 0.05  # So that it is not solved before the cut.
    pods, run = deploy(CARTPOLE, "--variable_server")
    trains_on(run, 1)
    for pod in pods.values():
        until(lambda pod=pod: pod.passes("readiness"), lambda pod=pod: pod.command.output)
        pod.command.skip_output()
    network.cut_off = {pods["server"].host.address}
    for pod in (pods["learner"], pods["actor-0"]):
        pod.command.says("Waiting for the replay server")
        until(lambda pod=pod: not pod.passes("readiness"), lambda pod=pod: pod.command.output)
        assert pod.passes("liveness")
    network.cut_off, network.delay_seconds = set(), 0.0
    assert_all_end_solved(pods, run)
