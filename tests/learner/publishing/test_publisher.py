"""The publisher, in a process of its own, since it must fork before any TensorFlow op."""

from common.storage.run_folder import RunFolder
from tests.support.processes import ROOT

BEHIND = """
import sys
from pathlib import Path
from common.storage.run_folder import RunFolder
from common.wire.weights import Weights
from learner.publishing.publisher import Publisher
publisher = Publisher(RunFolder(Path(sys.argv[1])), 120)

from tests.support import experiments
from tests.support.processes import until
chosen = experiments.make("CartPole-v1", "dqn")
values = [each.numpy() for each in chosen.make_policies().variables]
publisher.start(chosen, 0)
for step in (0, 10, 20):
    publisher.publish(Weights(values, step), env_steps=step, keep=5)
until(publisher.poll)
publisher.close()
"""


def test_a_publisher_that_is_behind_writes_the_untrained_policy_and_the_newest(start, tmp_path):
    start("python", BEHIND, tmp_path, cwd=ROOT).ends_with(0)
    assert RunFolder(tmp_path).policy_checkpoints.numbers() == [0, 20]
