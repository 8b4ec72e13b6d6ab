"""Trains a search's trials, and stops the poor ones early."""

from common.base.errors import UsageError
from common.process.clocks import Every
from launch.sweeps import pool as pools
from launch.sweeps.run import Run
from launch.sweeps.search import report, scores, state, study
from launch.sweeps.search.plan import Search
from launch.sweeps.search.state import Record, Trial

_CHECK_SECONDS = 0.5


def train(command: pools.Command, search: Search, record: Record) -> None:
    """Each decision is stored before it is acted on, so that a kill at any moment loses none."""
    interrupted = [trial for trial in record.trials if trial.status == "running"]
    active: list[tuple[Trial, Run]] = []
    check = Every(_CHECK_SECONDS)

    def more() -> bool:
        return bool(interrupted) or len(record.trials) < search.trials

    with pools.opened(command, search.parallel) as pool:
        while more() or pool:
            if more() and pool.has_room():
                trial = interrupted.pop(0) if interrupted else _begin(search, record)
                active.append((trial, run := search.run_of(trial)))
                report.trial_began(trial, run)
                pool.start(run)
            for ended in pool.ended():
                for trial, run in active:
                    if run is ended.run:
                        search.check_code(record, run)
                        _settle(search, trial, ended)
            if check.due():
                for trial, run in active:
                    if trial.status == "running":
                        _judge(search, record, trial, run)
            for trial, run in [pair for pair in active if pair[0].status != "running"]:
                active.remove((trial, run))
                state.write(search.root, record)
                if trial.status == "pruned":
                    pool.interrupt(run)
                report.trial_ended(search, record, trial)


def _begin(search: Search, record: Record) -> Trial:
    trial = Trial(len(record.trials) + 1, study.propose(search.space, record.trials, search.seed))
    if (folder := search.run_of(trial).folder.root).exists():
        raise UsageError(f"{folder} is not from a trial that this search knows. Move it away.")
    record.trials.append(trial)
    state.write(search.root, record)
    return trial


def _settle(search: Search, trial: Trial, ended: pools.Ended) -> None:
    if ended.failure is None:
        trial.stages, trial.failure = scores.final(ended.run.folder, search.budget)
    else:
        trial.stages, trial.failure = [], ended.failure.splitlines()[-1]
    trial.status = "finished" if trial.stages else "failed"


def _judge(search: Search, record: Record, trial: Trial, run: Run) -> None:
    stages = scores.by_stage(run.folder, search.budget, ended=False)
    if stages != trial.stages and not run.has_ended():
        search.check_code(record, run)
        trial.stages = stages
        outlook = scores.by_stage(run.folder, search.budget, ended=True)
        if outlook and study.is_poor(search.space, record.trials, trial, outlook[-1]):
            trial.status = "pruned"
