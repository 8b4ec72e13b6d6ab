"""A dataset: the server fills replay from an archive, in place of the actors or before them."""

import dataclasses
import functools

from common.config.experiment import Experiment
from common.flows import replay
from common.flows.flow import Flow, Loader

# Nothing else makes an offline run wait for an actor, so at its end none may have joined yet.
_EVALUATOR_GRACE_SECONDS = 20.0


def apply(flow: Flow, experiment: Experiment) -> Flow:
    config = experiment.config

    def loader(deadline_seconds: float, starts: int) -> Loader:
        from common.flows.parts.dataset_loader import DatasetLoader

        return DatasetLoader(experiment, deadline_seconds, starts, alone=config.dataset.offline)

    if not config.dataset.offline:
        return dataclasses.replace(flow, loader=loader)
    return dataclasses.replace(
        flow,
        rate_limiter=functools.partial(replay.rate_limiter, config, 0),
        checkpointed=False,  # The dataset has it all.
        loader=loader,
        writer=None,
        steps_per_item=0,
        evaluator_grace_seconds=_EVALUATOR_GRACE_SECONDS,
        subject=str(config.dataset.uri),
        source="the dataset",
        source_advice="Check the server's log",
    )
