"""Each kind of task, learned by two actors in another Python, through a resume and an export."""

import json

import gymnasium
import numpy as np
import pytest

import chorus
from tests.support import other_packages
from tests.support.processes import TASKS, rows, sets, small, summary
from tests.support.task_envs import Budget, Parts

QUICK = sets("algorithm.learning_rate=0.01", "stop.train_steps=40000", "eval.episodes=32")


@pytest.fixture
def learn(start, tmp_path):
    """Returns the best policy's score and its export."""

    def learn(env, goal, phrase, *assignments, algorithm="ppo"):
        code = [TASKS, f"--env_python={other_packages.python()}"]
        own = [
            f"--env={env}",
            f"--algorithm={algorithm}",
            *code,
            *small(algorithm),
            *QUICK,
            *sets(*assignments),
        ]
        start("chorus", "check", *own, "--seconds=0.2").ends_with(0, phrase, "is ready to train")
        train = ["chorus", "train", *own, "--num_actors=2", "--root_dir=run"]
        start(*train, *sets("stop.train_steps=8")).ends_with(0)
        run = start(*train, *sets(f"stop.eval_return={goal}")).ends_with(0, "Resuming", "Solved")
        assert "failed" not in run.output
        score = start("chorus", "eval", "--root_dir=run", *code, "--json").ends_with(0).output
        start("chorus", "export", "--root_dir=run", "--output=out", "--onnx").ends_with(0)
        return json.loads(score.splitlines()[-1]), chorus.load_policy(tmp_path / "out")

    return learn


def test_goals_that_chance_seldom_meets(learn, tmp_path):
    own = ["algorithm.hidden_sizes=[64]", "replay.samples_per_insert=16", "env.kwargs.bits=8"]
    score, _ = learn("BitFlip-v0", -4, "relabelled in hindsight", *own, algorithm="dqn")
    assert score["info"]["is_success"] >= 0.7
    last = rows(tmp_path / "run")[-1]
    assert last["replay_size"] > 4 * last["env_steps"]
    ended = summary(tmp_path / "run")  # An episode has at most 16 steps, and 32 are under way.
    assert ended["episodes"] < ended["env_steps"] <= 16 * (ended["episodes"] + 64)


def test_memory_with_masked_and_mixed_actions_beside_text(learn):
    own = ["algorithm={lstm_size = 8, rollout_steps = 16, unroll_steps = 8, batch_size = 8}"]
    _, policy = learn("Parts-v0", -0.3, "Text(", "env.kwargs={delay = 2, masked = true}", *own)
    env = Parts(delay=2, masked=True)
    for seed in range(4):
        policy.reset()
        (seen, info), over = env.reset(seed=seed), False
        while not over:
            seen, reward, over, _, info = env.step(policy(seen, info["action_mask"]))
        assert reward > -0.6  # A wrong choice costs 1.


def test_a_game_in_turns_by_self_play(learn, tmp_path):
    score, policy = learn("NimWithMaster-v0", 0, "They compete", "eval.episodes=16")
    assert score["info"] == {"agent_return.first": 1, "agent_return.second": -1}
    assert {row["episode_return"] for row in rows(tmp_path / "run") if "episode_return" in row} == {
        0
    }
    assert policy({"observation": 7, "action_mask": [1, 1]}, agent="first") == 1
    with pytest.raises(chorus.ChorusError, match="one of first, second, not None"):
        policy({"observation": 7, "action_mask": [1, 1]})


def test_agents_that_act_together_and_must_know_who_they_are(learn):
    own = ["algorithm={name = 'ppo', lstm_size = 4, rollout_steps = 16, batch_size = 4}"]
    score, policy = learn("Shifts-v0", 34, "3 agents share one policy", *own)
    assert score["mean_return"] == pytest.approx(103 / 3) and score["mean_length"] == 9
    assert policy(np.float32([0]), agent="early") == 0
    assert policy.batch(np.float32([[1], [0]]), agents=["late", "always"]).tolist() == [1, 2]


def test_agents_whose_spaces_differ(learn):
    _, policy = learn("Shifts-v0", 34, "2 groups", "env.kwargs.odd=true")
    hours = np.float32([[0], [1], [0]])
    assert policy.batch(hours, agents=["early", "late", "always"]) == [0, 1, 2]


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_picking_from_a_larger_set_than_any_in_training(learn, algorithm):
    _, policy = learn("Heaviest-v0", 1, "the action picks one", algorithm=algorithm)
    for place in (0, 5, 11):
        items = [{"weight": np.float32([n == place]), "colour": n % 2} for n in range(12)]
        assert policy(tuple(items), np.ones(12)) == place


def test_picking_a_node_by_its_neighbour(learn):
    _, policy = learn("Neighbour-v0", 1, "Graph(")
    marks, links = np.float32([[0], [0], [1], [0]]), np.array([[0, 1], [1, 0], [2, 3], [3, 2]])
    graph = gymnasium.spaces.GraphInstance(marks, np.zeros(4, int), links)
    assert policy(graph, np.arange(8) < 4) == 3


def test_text_that_a_loaded_policy_takes_as_it_is(learn, tmp_path):
    _, policy = learn("Orders-v0", 1, "Text(")
    assert [policy(each) for each in ("turn left", "turn right", "arrête")] == [0, 1, 2]
    assert "UTF-8 bytes" in (tmp_path / "out" / "policy.json").read_text()


def test_keys_that_only_the_critic_sees(learn, tmp_path):
    _, policy = learn("Tipped-v0", 1, "only they see secret", "env.critic_keys=secret")
    assert [policy({"cue": cue}) for cue in (0, 1)] == [0, 1]
    assert len(json.loads((tmp_path / "out" / "policy.json").read_text())["inputs"]) == 1


@pytest.mark.parametrize(("algorithm", "env"), [("sac", "Recall-v0"), ("dqn", "RecallOne-v0")])
def test_memory_in_the_default_recipes(learn, algorithm, env):
    own = ["algorithm={recipe = 'normalized', lstm_size = 8}", "replay.samples_per_insert=8"]
    _, policy = learn(env, 0.9, "", *own, algorithm=algorithm)
    for cue in (0, 1):
        policy.reset()
        assert [policy(seen) for seen in (cue, 2)][1] == pytest.approx(cue, abs=0.4)


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_the_best_policy_keeps_a_limit_on_cost(learn, algorithm):
    own = ["env.cost_key=spent", "env.cost_limit=2.5"]
    score, policy = learn("Budget-v0", 9, "up to 2.5 an episode", *own, algorithm=algorithm)
    assert (score["mean_return"], score["info"]["sum:spent"]) == (9, 2)
    assert [policy(offer) for offer in range(4)] == [int(each > 2) for each in Budget.OFFERS]


def test_a_run_in_which_no_policy_keeps_the_limit_says_so(start, tmp_path):
    own = sets("env.cost_key=spent", "env.cost_limit=-1", "stop.train_steps=8")
    train = ["chorus", "train", TASKS, "--env=Budget-v0", *small("ppo"), *own, "--root_dir=run"]
    start(*train).ends_with(0, "(limit -1)", "no policy kept env.cost_limit of -1")
    assert not list((tmp_path / "run").rglob("best_policy"))
    start("chorus", "export", "--root_dir=run", "--output=out").ends_with(2, "env.cost_limit")


@pytest.mark.slow
def test_a_warm_start_takes_more_room_for_a_set_and_keeps_the_keys_that_only_critics_see(tmp_path):
    def train(name, own, **more):
        settings = {"stop.train_steps": 1, "learner.xla": False, "eval.episodes": 0} | own
        settings |= {"env.cost_key": "spent", "env.cost_limit": 1, "algorithm.rollout_steps": 16}
        code = [TASKS.partition("=")[2]]
        own = {"root_dir": tmp_path / name, "settings": settings, "imports": code, "quiet": True}
        chorus.train("Crates-v0", algorithm="ppo", **own, **more)
        return chorus.load_policy(tmp_path / name)  # No score says that it broke the limit.

    train("few", {"env.critic_keys": ["secret"]})
    policy = train("many", {"env.max_items": 64}, init_from=tmp_path / "few")
    assert policy({"crates": np.zeros((64, 2), np.float32)}) in (0, 1)


@pytest.mark.parametrize(
    ("env", "rule"),
    [
        ("Heaviest-v0", lambda items: int(np.argmax([each["weight"] for each in items]))),
        ("Orders-v0", lambda text: ["turn left", "turn right", "arrête"].index(text)),
    ],
    ids=["set", "text"],
)
@pytest.mark.slow
def test_a_rule_is_recorded_cloned_and_judged_from_its_logs(tmp_path, env, rule):
    imports, logs = [TASKS.partition("=")[2]], str(tmp_path / "logs")
    chorus.collect(env, rule, output=logs, episodes=300, imports=imports)
    settings = {"dataset.uri": logs, "stop.train_steps": 300, "learner.xla": False}
    chorus.train(algorithm="bc", root_dir=tmp_path / "run", settings=settings, quiet=True)
    estimates = [row for row in rows(tmp_path / "run") if "estimated_return" in row]
    assert estimates[-1]["estimated_return"] == pytest.approx(1)
    assert chorus.evaluate(tmp_path / "run", env, episodes=20, imports=imports).mean_return == 1
