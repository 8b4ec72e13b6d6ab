"""How many actors and threads a run gets on this machine."""

from common import flows
from common.algorithms.declaration import Task
from common.base import registry
from common.config.experiment import Experiment
from common.process import machine


def actors_needed(experiment: Experiment, asked: int) -> int:
    """A run that takes no steps needs one to evaluate, or none."""
    collects = flows.of(experiment).collects
    return asked if collects else min(asked, 1, experiment.config.eval.episodes)


def learner_threads(experiment: Experiment, actors: int) -> int:
    """For a learner that shares this machine with the server and the actors.

    Each of those keeps a core, but beside the Nature network the server and one actor mostly wait.
    """
    algorithm = experiment.config.algorithm
    light = algorithm.network != "auto" or algorithm.convolutions in registry.SMALL_CONVOLUTIONS
    heavy = Task(experiment.spaces).large_images and not light
    return max(1, machine.cores() - (max(0, actors - 1) if heavy else actors + 1))
