import signal

from tests.support.processes import ENDLESS, sets, summary, train_steps, until


def test_a_running_learner_drops_its_best_score_if_the_server_brings_other_scoring(cluster):
    server = cluster.server(*ENDLESS, env="CartPole-v1")
    learner, _ = cluster.learner(), cluster.actor()
    policies = cluster.learner_dir / "policies"
    until((policies / "best_policy").exists)
    server.send(signal.SIGTERM)
    server.ends_with(143)
    limit = f"stop.train_steps={train_steps(cluster.learner_dir) + 200}"
    unpaid = "eval.env_kwargs.sutton_barto_reward=true"  # No step pays anything.
    cluster.server(*sets(limit, unpaid), env="CartPole-v1")
    learner.ends_with(0, "no longer stands")
    assert summary(cluster.learner_dir)["eval_return"] <= 0
    assert sorted(path.name for path in policies.glob("*best_policy")) == [
        "best_policy",
        "former_1_best_policy",
    ]
