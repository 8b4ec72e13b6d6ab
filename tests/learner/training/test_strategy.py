import re

import pytest

from common.base.errors import UsageError
from learner.training import strategy
from tests.support.processes import CHEAP, sets, summary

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
    cluster.learner(*flags, env=NO_GPU).ends_with(1 if "finds no" in advice else 2, advice)
    assert not cluster.learner_dir.exists()


@pytest.mark.parametrize("flag", ["--use_gpu", "--tpu=local"])
def test_a_scheduler_is_not_told_that_a_missing_device_is_final(cluster, flag):
    cluster.learner(flag, "--give_up_status=3", env=NO_GPU).ends_with(1, "TensorFlow finds no")


def test_a_scheduler_is_told_that_a_wrong_flag_is_final(cluster):
    cluster.learner("--use_gpu", "--cpu_devices=2", "--give_up_status=3").refuses("only one of")


def test_with_a_gpu_asked_for_tensorflows_own_messages_show(cluster):
    inherited = NO_GPU | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    learner = cluster.learner("--use_gpu", env=inherited, cold=True).ends_with(1, "Unset it")
    assert re.search(r": [IWE] (tensorflow|external)/", learner.output)
    assert "pip install" not in learner.output


@pytest.mark.parametrize(
    ("libraries", "advice"),
    [
        ([], "NVIDIA's driver"),
        (["libcuda.so.1"], "pip install 'tensorflow"),
        (["libcuda.so.1", "libcudnn.so.8"], "Its own messages"),
    ],
)
def test_each_cause_of_a_missing_gpu_gets_its_own_advice(monkeypatch, libraries, advice):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(strategy, "_loads", libraries.__contains__)
    monkeypatch.setattr(strategy.metadata, "distributions", lambda name: [])
    monkeypatch.setattr(strategy.tf.config, "list_physical_devices", lambda kind: [])
    with pytest.raises(UsageError, match=advice):
        strategy.find_gpus()


def test_only_gpus_that_the_wheel_has_no_kernels_for_get_a_notice():
    t4, l4, h100, b200 = map(strategy.about_gpu, [(7, 5), (8, 9), (9, 0), (10, 0)])
    assert not t4 and not l4 and "first start" in h100 and "fail" in b200


def test_the_launcher_refuses_a_missing_gpu_before_it_makes_a_folder(start, tmp_path):
    command = start(
        "chorus", "train", "--env=CartPole-v1", "--root_dir=run", "--use_gpu", env=NO_GPU
    )
    command.ends_with(1, "finds no GPU")
    assert not (tmp_path / "run").exists()


@pytest.mark.learning
def test_a_two_device_dqn_run_solves_cartpole(start, tmp_path):
    command = start("chorus", "train", "--preset=cartpole_dqn", "--root_dir=run", "--cpu_devices=2")
    command.ends_with(0, "Solved")
    assert "on 2 CPU devices" in (tmp_path / "run" / "logs" / "learner.log").read_text()


def test_a_run_moves_between_device_counts_and_precisions(start, tmp_path):
    train = ["chorus", "train", "--env=Pendulum-v1", "--root_dir=run", *CHEAP]
    mixed = sets("learner.mixed_precision=true")
    start(*train, "--cpu_devices=2", *mixed, *sets("stop.train_steps=40")).ends_with(0)
    start(*train, *sets("stop.train_steps=80")).ends_with(0, "Resuming")
    assert summary(tmp_path / "run")["train_steps"] == 80
    start(*train, "--cpu_devices=3", *sets("stop.train_steps=99")).refuses("multiple of 3")
