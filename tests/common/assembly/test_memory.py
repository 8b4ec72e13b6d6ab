import pytest

from common.assembly import memory
from common.base.errors import UsageError
from tests.support import experiments

IMAGES = ["Spaced-v0", "dqn", "env.kwargs.kind=images", "replay.capacity=1e7"]


def test_a_replay_that_cannot_fit_is_refused_with_an_estimate():
    # Ten million frames of 3 MB are 27,940 GiB.
    with pytest.raises(UsageError, match=r"estimated 279\d\d\.\d GiB.*check_memory"):
        memory.check(experiments.make(*IMAGES))
    memory.check(experiments.make(*IMAGES, "replay.check_memory=false"))


def test_the_launcher_refuses_it_before_writing_anything(start, tmp_path):
    command = [
        "chorus",
        "train",
        "--env=CartPole-v1",
        "--root_dir=run",
        "--set",
        "replay.capacity=1e13",
    ]
    start(*command).refuses("GiB of memory")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("check", [memory.check_learner, lambda chosen: memory.check(chosen, 3)])
def test_the_learners_calls_are_counted(check):
    sizes = ["replay.capacity=1000", "algorithm.batch_size=4096", "learner.updates_per_call=512"]
    with pytest.raises(UsageError, match=r"learner's calls.*learner\.updates_per_call"):
        check(experiments.make(*IMAGES[:3], *sizes))
