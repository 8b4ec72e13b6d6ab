"""Scores a run's greedy policy, or a rule, on seeded episodes, or estimates its return from logs.

Usage: chorus eval --root_dir=DIR [--policy=best|latest|STEP] [--episodes=N] [--follow]
                   [--env=ID] [--set env.kwargs.KEY=VALUE]
       chorus eval --env=ID --policy=RULE [--episodes=N]
       chorus eval --dataset=URI (--root_dir=DIR | --policy=RULE) [--horizon=N]

RULE is `random`, or a name that the --imports give to chorus.register_rule.
"""

import contextlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags

from actor import players, survey
from common import spaces
from common.archive.archive import Archive
from common.assembly import command_line
from common.base import uris
from common.base.errors import UsageError
from common.config.experiment import Experiment
from common.process import logs, runtime
from launch.results import following, playing, scoring, stored_run, video


def run(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_root_dir("The run's folder.", required=False)
    doc = "best, latest, a train step or a rule. By default the best, if any has been scored."
    defined.add(flags.DEFINE_string, "policy", None, doc)
    doc = "The environment of a rule or an offline run, or one in place of the run's."
    defined.add(flags.DEFINE_string, "env", None, doc)
    doc = "KEY=VALUE: changes the environment, like env.kwargs.size=8. Repeatable."
    defined.add(flags.DEFINE_multi_string, "set", [], doc)
    defined.add(flags.DEFINE_integer, "episodes", 20, "How many.", lower_bound=1)
    doc = "Episode i is reset with this plus i."
    defined.add(flags.DEFINE_integer, "seed", 1_000_000, doc, lower_bound=0, upper_bound=2**31)
    doc = "Score each policy checkpoint as it appears, until the run ends."
    defined.add(flags.DEFINE_bool, "follow", False, doc)
    defined.add(flags.DEFINE_string, "video", None, "Film the first episode, as a .gif or .mp4.")
    doc = "Estimate the return from this archive's episodes, and play none."
    defined.add(flags.DEFINE_string, "dataset", None, doc)
    doc = "With --dataset, the time limit in steps. By default, the one that the logs show."
    defined.add(flags.DEFINE_integer, "horizon", None, doc, lower_bound=1, upper_bound=10**6)
    defined.add(flags.DEFINE_bool, "json", False, "Print one JSON object for each score.")
    defined.add_imports()
    defined.add_deadline()
    f = defined.parse(arguments)
    if f.dataset is not None:
        _judge(f)
        return
    if f.horizon:
        raise UsageError("--horizon needs --dataset. Otherwise use --set eval.max_episode_steps=N.")
    if not (f.root_dir or (f.env and f.policy)):
        raise UsageError("Give the --root_dir of a run, or --env=ID with --policy=random|RULE.")
    if f.follow and (f.policy or f.video):
        raise UsageError("--follow scores every checkpoint. Leave out --policy and --video.")
    film = command_line.output_file(f.video, "video") if f.video else None
    if film is not None:
        video.check_path(film)

    with logs.results_only() as output, contextlib.ExitStack() as stack:
        command_line.load_code(f)
        experiment, policies = _policies(f, stack)
        scorer = scoring.Scorer(experiment, f.episodes, f.seed)
        stack.callback(scorer.close)
        for label, policy in policies:
            if film is not None:
                _film(experiment, policy, scorer.plan, f.seed, film)
            score = {"policy": label} | scorer.score(policy)
            text = f"{_subject(label, score['train_steps'])}: {scoring.as_text(score)}."
            print(json.dumps(score) if f.json else text, file=output, flush=True)
        if film is not None and not f.json:
            print(f"Its first episode is in {film}.", file=output)


def _judge(f: flags.FlagValues) -> None:
    from launch.results import from_logs  # It imports SciPy, which scoring a rule can do without.

    of_play = ("env", "set", "episodes", "seed", "follow", "video")
    if needless := [f"--{name}" for name in of_play if f[name].present]:
        raise UsageError(f"With --dataset no episode is played. Leave out {', '.join(needless)}.")
    if not (f.root_dir or f.policy):
        raise UsageError("Give the --root_dir of a run, or --policy=RULE, to judge from the logs.")
    uri = uris.check_archive(f.dataset, "--dataset")
    with logs.results_only() as output, contextlib.ExitStack() as stack:
        command_line.load_code(f)
        archive = Archive(uri, f.deadline_seconds)
        label, experiment = f.policy, from_logs.for_a_rule(archive)
        policy: players.Policy
        if not f.root_dir or players.is_rule(f.policy):
            policy = players.rule(f.policy)
        else:
            stored = stack.enter_context(stored_run.opened(command_line.run_folder(f.root_dir)))
            experiment = stored.experiment()
            runtime.load()
            runtime.use_cpu(threads=1)
            chosen = stored.choose(f.policy)
            label, policy = chosen.label, chosen.weights
        judged = {"policy": label} | from_logs.judge(archive, experiment, policy, f.horizon)
        text = f"{_subject(label, judged['train_steps'])}: {from_logs.as_text(judged)}"
        print(json.dumps(judged) if f.json else text, file=output, flush=True)


def _policies(
    f: flags.FlagValues, stack: contextlib.ExitStack
) -> tuple[Experiment, Iterable[tuple[str, players.Policy]]]:
    """The experiment to play in, and each policy with its label."""
    if not f.root_dir:
        rule = players.rule(f.policy)
        experiment = playing.without_run(f.env, f.set, f.deadline_seconds)
        return players.fitted(experiment, rule), [(f.policy, rule)]
    stored = stack.enter_context(stored_run.opened(command_line.run_folder(f.root_dir)))
    if f.follow:
        following.await_start(stored, f.deadline_seconds)
    experiment = playing.for_scoring(stored, f.env, f.set, f.deadline_seconds)
    if players.is_rule(f.policy):
        rule = players.rule(f.policy)
        return players.fitted(experiment, rule), [(f.policy, rule)]
    runtime.load()
    runtime.use_cpu(threads=1)
    if f.follow:
        checkpoints = following.checkpoints(stored, f.deadline_seconds)
        return experiment, ((str(weights.train_step), weights) for weights in checkpoints)
    # Reading weights may run TensorFlow, so it waits until the scorer has forked its workers.
    return experiment, ((each.label, each.weights) for each in map(stored.choose, [f.policy]))


def _subject(label: str, train_steps: int | None) -> str:
    if train_steps is None:
        return f"The rule {label}"
    return f"{f'The {label} policy, of' if label.isalpha() else 'At'} update {train_steps:,}"


def _film(
    experiment: Experiment, policy: players.Policy, plan: survey.Plan, seed: int, path: Path
) -> None:
    """The player has the scorer's batch size, and so draws the noise of its first episode."""
    player = players.make(experiment, policy, plan.copies, seed)

    def act(observation: Any, step_type: np.ndarray) -> np.ndarray:
        leaves = (each.repeat(plan.copies, 0) for each in spaces.flatten(observation))
        repeated = spaces.pack(experiment.spaces.observation, leaves)
        return player(repeated, step_type.repeat(plan.copies))[:1]

    video.record(experiment, act, seed, plan.limit.reach, path)
