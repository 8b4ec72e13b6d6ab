"""Scores a run's greedy policy on seeded episodes.

Usage: chorus eval --root_dir=DIR [--policy=best|latest|STEP] [--episodes=N] [--follow]
                   [--env=ID] [--set env.kwargs.KEY=VALUE]
"""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags

from actor import survey
from common.assembly import command_line
from common.base.errors import UsageError
from common.config.experiment import Experiment
from common.process import logs, runtime
from launch.results import following, playing, stored_run, video


def run(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_root_dir("The run's folder.")
    defined.add_policy()
    doc = "An environment with the same spaces, in place of the run's or for an offline run."
    defined.add(flags.DEFINE_string, "env", None, doc)
    doc = "KEY=VALUE: changes the environment, like env.kwargs.size=8. Repeatable."
    defined.add(flags.DEFINE_multi_string, "set", [], doc)
    defined.add(flags.DEFINE_integer, "episodes", 20, "How many.", lower_bound=1)
    doc = "Episode i is reset with this plus i."
    defined.add(flags.DEFINE_integer, "seed", 1_000_000, doc, lower_bound=0, upper_bound=2**31)
    doc = "Score each policy checkpoint as it appears, until the run ends."
    defined.add(flags.DEFINE_bool, "follow", False, doc)
    defined.add(flags.DEFINE_string, "video", None, "Film the first episode, as a .gif or .mp4.")
    defined.add(flags.DEFINE_bool, "json", False, "Print one JSON object for each score.")
    defined.add_imports()
    defined.add_deadline()
    f = defined.parse(arguments)
    if f.follow and (f.policy or f.video):
        raise UsageError("--follow scores every checkpoint. Leave out --policy and --video.")
    film = command_line.output_file(f.video, "video") if f.video else None
    if film is not None:
        video.check_path(film)

    with (
        logs.results_only() as output,
        stored_run.opened(command_line.run_folder(f.root_dir)) as stored,
    ):
        command_line.load_code(f)
        if f.follow:
            following.await_start(stored, f.deadline_seconds)
        experiment = playing.for_scoring(stored, f.env, f.set, f.deadline_seconds)
        runtime.load()
        runtime.use_cpu(threads=1)
        from launch.results import scoring

        with contextlib.closing(scoring.Scorer(experiment, f.episodes, f.seed)) as scorer:
            chosen = None if f.follow else stored.choose(f.policy)
            scored = (
                [chosen.weights] if chosen else following.checkpoints(stored, f.deadline_seconds)
            )
            if chosen is not None and film is not None:
                _film(experiment, chosen, scorer.plan, f.seed, film)
            for weights in scored:
                score = {
                    "policy": chosen.label if chosen else str(weights.train_step)
                } | scorer.score(weights)
                name = (
                    f"The {chosen.label} policy, of" if chosen and chosen.label.isalpha() else "At"
                )
                print(
                    json.dumps(score) if f.json else f"{name} {scoring.as_text(score)}.",
                    file=output,
                    flush=True,
                )
        if film is not None and not f.json:
            print(f"Its first episode is in {film}.", file=output)


def _film(
    experiment: Experiment, chosen: stored_run.Chosen, plan: survey.Plan, seed: int, path: Path
) -> None:
    """The policy has the scorer's batch size, and so draws the noise of its first episode."""
    import tensorflow as tf

    from actor.policy import BatchPolicy

    size = plan.copies
    policy = BatchPolicy(experiment, "evaluation", size, seed)
    policy.load(chosen.weights)

    def act(*step: Any) -> Any:
        return policy(*tf.nest.map_structure(lambda one: one.repeat(size, 0), step))[:1]

    video.record(experiment, act, seed, plan.limit.reach, path)
