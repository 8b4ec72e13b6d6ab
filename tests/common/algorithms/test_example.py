import functools
import math
import shutil

import pytest

from common import algorithms
from common.algorithms import catalogue
from tests.common.algorithms.test_dqn import ONLINE, TARGET, TINY
from tests.support import experiments
from tests.support.processes import ROOT


def test_one_more_folder_is_one_more_algorithm(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples" / "soft_q", tmp_path / "soft_q")
    monkeypatch.setattr(algorithms, "__path__", [*algorithms.__path__, str(tmp_path)])
    monkeypatch.setattr(catalogue, "built_in", functools.cache(catalogue.built_in.__wrapped__))
    chosen = experiments.make("Ring-v0", "soft_q", *TINY, "algorithm.temperature=4")
    weights = {"q/dense_0/kernel": ONLINE, "target_q/dense_0/kernel": TARGET}
    trainer = experiments.trainer_with(chosen, weights)
    figures = trainer.train(experiments.columns(trainer, 1, [0, 1], 0, 1, 2, 1), 1)
    assert figures["td_error"] == pytest.approx(2 + 0.5 * 4 * math.log(math.e**2 + math.e) - 1)
