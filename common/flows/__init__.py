"""The ways in which experience reaches the learner. Each owns its table, its writer and its reader.

`replay` and `rollouts` each make a `Flow`; the other modules change one. They import
TensorFlow and Reverb only when a part is built, so that a command can ask about a flow quickly.
"""

from common.config.experiment import Experiment
from common.flows import dataset, demonstrations, hindsight, prioritized, replay, rollouts, turns
from common.flows.flow import Flow


def of(experiment: Experiment) -> Flow:
    config = experiment.config
    flow = (rollouts if config.algorithm.on_policy else replay).make(experiment)
    if experiment.spaces.agents:
        flow = turns.apply(flow, experiment)
    if config.replay.prioritized:
        flow = prioritized.apply(flow, experiment)
    if config.replay.hindsight_goals:
        flow = hindsight.apply(flow, experiment)
    if config.dataset.uri is not None and not config.algorithm.on_policy:
        flow = dataset.apply(flow, experiment)
    if config.dataset.imitation_updates:
        flow = demonstrations.apply(flow, experiment)
    return flow
