"""The ways in which experience reaches the learner. Each owns its table, its writer and its reader.

`replay` and `rollouts` each make a `Flow`; `prioritized` and `dataset` change one. They import
TensorFlow and Reverb only when a part is built, so that a command can ask about a flow quickly.
"""

from common.config.experiment import Experiment
from common.flows import dataset, prioritized, replay, rollouts
from common.flows.flow import Flow


def of(experiment: Experiment) -> Flow:
    config = experiment.config
    if config.algorithm.on_policy:
        return rollouts.make(experiment)
    flow = replay.make(experiment)
    if config.replay.prioritized:
        flow = prioritized.apply(flow, experiment)
    if config.dataset.uri is not None:
        flow = dataset.apply(flow, experiment)
    return flow
