import numpy as np
import pytest
import tensorflow as tf
from tf_agents import trajectories

import chorus
from tests.support.processes import TOYS, sets, small, summary

OWN = {
    "c51": ["replay.prioritized=true"],
    "actor_critic": ["algorithm.batch_size=8", "algorithm.rollout_steps=16"],
    "ppo": ["algorithm.shared_network=true", "algorithm.rollout_steps=16"],
}


@pytest.mark.parametrize(
    ("env", "algorithm", "goal"),
    [
        ("Match-v0", "dqn", 1.0),
        ("Match-v0", "dqn+classic", 1.0),
        ("Reach-v0", "sac+classic", -0.1),
        ("Match-v0", "c51", 1.0),
        ("Match-v0", "bootstrapped_dqn", 1.0),
        ("Match-v0", "isl", 1.0),
        ("Reach-v0", "sac", -0.1),
        ("Reach-v0", "td3", -0.1),
        ("Reach-v0", "ddpg", -0.1),
        ("Reach-v0", "sac_v1", -0.1),
        ("Reach-v0", "pcl", -0.1),
        ("Reach-v0", "asac", -0.1),
        ("Reach-v0", "sac+cross_norm", -0.1),
        ("Reach-v0", "sac+path_consistency", -0.1),
        ("Reach-v0", "ddpg+cross_norm", -0.1),
        ("Reach-v0", "actor_critic", -0.1),
        ("Reach-v0", "ppo", -0.1),
    ],
)
def test_each_algorithm_solves_a_toy_task(start, tmp_path, env, algorithm, goal):
    algorithm, _, variant = algorithm.partition("+")
    choice = "recipe=classic" if variant == "classic" else f"{variant}=true"
    settings = sets(
        *[f"algorithm.{choice}"] * bool(variant),
        f"stop.eval_return={goal}",
        "stop.train_steps=30000",
        "eval.episodes=32",
        "algorithm.learning_rate=0.01",
    )
    command = [
        "chorus",
        "train",
        f"--env={env}",
        TOYS,
        "--root_dir=run",
        *small(algorithm),
        *settings,
    ]
    command += [f"--algorithm={algorithm}"] * (algorithm not in ("dqn", "sac"))  # The defaults.
    command += sets(*OWN.get(algorithm, []))
    start(*command).ends_with(0, f"Training {algorithm}", "Solved")
    assert summary(tmp_path / "run")["eval_return"] >= goal


@pytest.mark.parametrize("algorithm", ["dqn", "actor_critic"])
def test_an_lstm_recalls_a_cue_through_a_resume_and_an_export(start, tmp_path, algorithm):
    own = {"dqn": ["algorithm.burn_in=2", "algorithm.unroll_steps=5"]} | OWN
    settings = sets("algorithm.lstm_size=8", "algorithm.learning_rate=0.01", *own[algorithm])
    settings += sets("eval.episodes=64", "stop.eval_return=1", "stop.train_steps=30000")
    command = [
        "chorus",
        "train",
        "--env=Recall-v0",
        f"--algorithm={algorithm}",
        TOYS,
        *small(algorithm),
    ]
    start(*command, *settings, *sets("stop.train_steps=2"), "--root_dir=run").ends_with(0)
    start(*command, *settings, "--root_dir=run").ends_with(0, "Resuming", "Solved")
    export = start("chorus", "export", "--root_dir=run", "--output=out", "--tflite")
    export.ends_with(0, "takes state: float32[batch, 16]", "returns state: float32[batch, 16]")

    lite = tf.lite.Interpreter(str(tmp_path / "out" / "policy.tflite")).get_signature_runner()
    published = tf.saved_model.load(str(tmp_path / "run" / "policies" / "best_policy"))
    outputs, policy_step = {"state": np.zeros((2, 16), np.float32)}, None
    for seen in np.array([[0, 3], [4, 4], [4, 4], [4, 4]]):
        outputs = lite(observation=seen, state=outputs["state"])
        step = trajectories.transition(tf.constant(seen), tf.zeros(2))
        state = policy_step.state if policy_step else published.get_initial_state(2)
        policy_step = published.action(step, state)
    assert outputs["action"].tolist() == policy_step.action.numpy().tolist() == [0, 3]
    for policy in map(chorus.load_policy, [tmp_path / "run", tmp_path / "out"]):
        for cue in (0, 1, 2, 3):
            policy.reset()
            assert [policy(seen) for seen in (cue, 4, 4, 4)][-1] == cue


@pytest.mark.parametrize(("env", "mean"), [("Match-v0", 1 / 3), ("Reach-v0", -1.086)])
def test_random_scores_what_chance_does(start, tmp_path, env, mean):
    settings = sets("stop.env_steps=1000", "eval.episodes=2000", "learner.xla=true")
    command = ["chorus", "train", f"--env={env}", "--algorithm=random", TOYS, "--root_dir=run"]
    start(*command, *small("random"), *settings).ends_with(0)
    assert summary(tmp_path / "run")["last_eval_return"] == pytest.approx(mean, abs=0.08)


@pytest.mark.learning
@pytest.mark.parametrize(
    "preset",
    [
        "cartpole_dqn",
        "pendulum_sac",
        "cartpole_ppo",
        "pendulum_ppo",
        "pendulum_td3",
        "pendulum_ddpg",
        "pendulum_sac_v1",
        "pendulum_pcl",
        "pendulum_asac",
        "cartpole_lstm_dqn",
        "deep_sea_bootstrapped_dqn",
        "deep_sea_isl",
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_each_preset_stops_solved(start, tmp_path, preset, seed):
    start(
        "chorus", "train", f"--preset={preset}", f"--seed={seed}", "--root_dir=run", cold=True
    ).wait(600)
    assert summary(tmp_path / "run")["status"] == "solved"
