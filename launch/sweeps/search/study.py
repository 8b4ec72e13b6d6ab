"""Optuna's part: which values to try next, and which trials to give up.

Each question gets a new study in memory, made from the trials so far. So Optuna stores nothing,
and a search that resumes is in no other state than one that never stopped.
"""

import statistics
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from common.base import seeds
from launch.sweeps.search import space as spaces
from launch.sweeps.search.scores import STAGES
from launch.sweeps.search.space import Choices, Range, Space
from launch.sweeps.search.state import Trial

if TYPE_CHECKING:
    import optuna

_RANDOM_TRIALS = 8
_FINISHED_BEFORE_PRUNING = 4
_FIRST_PRUNED_STAGE = 3


def propose(space: Space, trials: Sequence[Trial], seed: int) -> dict[str, str]:
    """The values of the next trial. A finite space must have some left that were not tried."""
    import optuna

    seed = seeds.derive(seed, "search", len(trials))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Optuna 4 calls the last two options experimental.
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=seed, multivariate=True, constant_liar=True
        )
    values = _ask(_study(space, trials, sampler), space)
    at_random = _study(space, [], optuna.samplers.RandomSampler(seed))
    finite, tried = spaces.size(space) < float("inf"), [trial.values for trial in trials]
    while finite and values in tried:
        values = _ask(at_random, space)
    return values


def is_poor(space: Space, trials: Sequence[Trial], trial: Trial, outlook: float) -> bool:
    """Whether a running trial has stayed below the median that the finished ones had by now.

    `outlook` is its score if it keeps its latest return. A mean is slow to show a trial that has
    just begun to do well, so one that is on course for their median score is spared.
    """
    import optuna

    if len(trial.stages) == STAGES:  # There is nothing left to save.
        return False
    pruner = optuna.pruners.MedianPruner(
        n_startup_trials=_FINISHED_BEFORE_PRUNING, n_warmup_steps=_FIRST_PRUNED_STAGE
    )
    if not pruner.prune(_study(space, trials), _for_optuna(space, trial)):
        return False
    return outlook < statistics.median(each.score for each in trials if each.status == "finished")


def _study(space: Space, trials: Sequence[Trial], sampler: Any = None) -> "optuna.Study":
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(_for_optuna(space, trial) for trial in trials)
    return study


def _ask(study: "optuna.Study", space: Space) -> dict[str, str]:
    drawn = study.ask({key: _distribution(each) for key, each in space.items()}).params
    return {
        key: drawn[key] if isinstance(each, Choices) else each.rounded(drawn[key])
        for key, each in space.items()
    }


def _for_optuna(space: Space, trial: Trial) -> "optuna.trial.FrozenTrial":
    from optuna.trial import TrialState, create_trial

    # The sampler ignores a failure, and would go back to values that diverge. A trial that was
    # pruned before its first stage ranks below all others.
    states = {"running": TrialState.RUNNING, "finished": TrialState.COMPLETE}
    values = trial.values
    return create_trial(
        state=states.get(trial.status, TrialState.PRUNED),
        value=trial.score if trial.status == "finished" else None,
        params={
            key: values[key] if isinstance(each, Choices) else float(values[key])
            for key, each in space.items()
        },
        distributions={key: _distribution(each) for key, each in space.items()},
        intermediate_values={} if trial.status == "failed" else dict(enumerate(trial.stages, 1)),
    )


def _distribution(each: Range) -> "optuna.distributions.BaseDistribution":
    from optuna import distributions

    if isinstance(each, Choices):
        return distributions.CategoricalDistribution(sorted(each.values))
    if each.whole:
        return distributions.IntDistribution(int(each.low), int(each.high), log=each.log)
    return distributions.FloatDistribution(each.low, each.high, log=each.log)
