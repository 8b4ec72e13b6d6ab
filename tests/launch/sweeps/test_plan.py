import pytest

from common.base.errors import UsageError
from common.storage.run_folder import RunFolder
from launch.commands import sweep
from launch.sweeps import plan
from tests.support import experiments


def test_variants_that_have_not_begun_get_the_recipe_of_those_that_have(tmp_path):
    flags = ["--env=CartPole-v1", "--grid=algorithm.gamma=0.9,0.8", f"--root_dir={tmp_path}"]
    begun = tmp_path / "algorithm.gamma=0.9" / "seed-0"
    begun.mkdir(parents=True)
    own = ["algorithm.gamma=0.9", "algorithm.recipe=classic"]
    RunFolder(begun).record(experiments.resolved("CartPole-v1", "dqn", *own))
    (_, waiting), _ = plan.make(tmp_path, sweep.parse(flags))
    assert "--set=algorithm.recipe=classic" in waiting.experiment(tmp_path / "own.toml")


def test_a_variant_with_another_default_recipe_keeps_that(tmp_path):
    flags = ["--env=CartPole-v1", "--grid=env.id=CartPole-v1,ALE/Pong-v5", f"--root_dir={tmp_path}"]
    begun = tmp_path / "env.id=CartPole-v1" / "seed-0"
    begun.mkdir(parents=True)
    RunFolder(begun).record(experiments.resolved("CartPole-v1", "dqn"))
    (first, waiting), _ = plan.make(tmp_path, sweep.parse(flags))
    assert first.start and "recipe" not in " ".join(waiting.experiment(tmp_path / "own.toml")[1:])


def test_a_setting_that_only_some_algorithms_use_is_for_those(tmp_path):
    flags = ["--env=CartPole-v1", "--set=replay.capacity=9000", f"--root_dir={tmp_path}"]
    runs, _ = plan.make(tmp_path, sweep.parse([*flags, "--grid=algorithm.name=dqn,ppo"]))
    assert [run.given.data.get("replay") for run in runs] == [{"capacity": 9000}, None]
    with pytest.raises(UsageError, match=r"replay\.capacity would have no effect"):
        plan.make(tmp_path, sweep.parse([*flags, "--grid=algorithm.name=ppo,actor_critic"]))
