import pytest

from tests.support.processes import SMALL, sets, summary

NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1"}


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--use_gpu"], "finds no GPU"),
        (["--tpu=local"], "finds no TPU"),
        (["--use_gpu", "--cpu_devices=2"], "only one of"),
        (["--tpu=local", "--debug"], "cannot train eagerly"),
    ],
)
def test_a_device_that_is_not_there_is_an_error_before_any_wait(cluster, flags, advice):
    cluster.learner(*flags, env=NO_GPU).refuses(advice)
    assert not cluster.learner_dir.exists()


def test_the_launcher_refuses_a_missing_gpu_before_it_makes_a_folder(start, tmp_path):
    command = start(
        "chorus", "train", "--env=CartPole-v1", "--root_dir=run", "--use_gpu", env=NO_GPU
    )
    command.refuses("finds no GPU")
    assert not (tmp_path / "run").exists()


@pytest.mark.learning
def test_a_two_device_dqn_run_solves_cartpole(start, tmp_path):
    command = start("chorus", "train", "--preset=cartpole_dqn", "--root_dir=run", "--cpu_devices=2")
    command.ends_with(0, "Solved")
    assert "on 2 CPU devices" in (tmp_path / "run" / "logs" / "learner.log").read_text()


def test_a_run_moves_between_device_counts_and_precisions(start, tmp_path):
    train = ["chorus", "train", "--env=Pendulum-v1", "--root_dir=run", *SMALL]
    mixed = sets("learner.mixed_precision=true")
    start(*train, "--cpu_devices=2", *mixed, *sets("stop.train_steps=40")).ends_with(0)
    start(*train, *sets("stop.train_steps=80")).ends_with(0, "Resuming")
    assert summary(tmp_path / "run")["train_steps"] == 80
    start(*train, "--cpu_devices=3", *sets("stop.train_steps=99")).refuses("multiple of 3")
