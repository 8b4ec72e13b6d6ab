import pytest

from common.wire import tables
from common.wire.connection import inserts
from tests.support.cluster import Cluster
from tests.support.processes import ENDLESS, rows, sets, summary, trains_on, until


@pytest.fixture
def second(start, tmp_path):
    return Cluster(start, tmp_path / "second")


def apart(second):
    return f"--variable_container_server_address={second.address}"


def test_weights_go_through_their_own_server_which_may_be_lost(cluster, second):
    cluster.server(*ENDLESS)
    variables = second.server(*ENDLESS, "--variables_only")
    cluster.learner(apart(second)), cluster.actor(apart(second))
    trains_on(cluster.learner_dir, 200)
    variables.kill()
    trains_on(cluster.learner_dir, 200)
    second.server(*ENDLESS, "--variables_only")
    lost_at = rows(cluster.learner_dir)[-1]["train_steps"]
    until(lambda: rows(cluster.learner_dir)[-1].get("eval_train_steps", 0) > lost_at)
    replay, weights = cluster.connect().info(), second.connect().info()
    assert inserts(replay, tables.VARIABLES) == inserts(weights, tables.EXPERIENCE) == 0
    assert weights[tables.VARIABLES].rate_limiter_info.sample_stats.completed > 0
    cluster.actor(task=1).refuses("Give both the same --variable_container_server_address")


def test_both_servers_end_with_the_run(cluster, second):
    stop = sets("stop.train_steps=300")
    roles = [cluster.learner(apart(second)), cluster.actor(apart(second))]
    for command in [*roles, cluster.server(*stop), second.server(*stop)]:
        command.ends_with(0)
    assert rows(cluster.learner_dir)[-1]["eval_train_steps"] == 300


def test_another_name_for_the_replay_server_is_the_same_server(cluster):
    cluster.server(*sets("stop.train_steps=300"))
    learner = cluster.learner(f"--variable_container_server_address=localhost:{cluster.port}")
    cluster.actor().ends_with(0)
    learner.ends_with(0)
    assert summary(cluster.learner_dir)["train_steps"] == 300


def test_a_variable_server_of_another_experiment_is_refused(cluster, second):
    cluster.server()
    second.server(*sets("algorithm.hidden_sizes=[4]"))
    for command in (cluster.learner(apart(second)), cluster.actor(apart(second))):
        command.refuses(second.address, "belongs to another run", "hidden_sizes")
