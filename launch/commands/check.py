"""Tries an environment out: validates it, times it and suggests settings.

Usage: chorus check (--env=ID | --preset=NAME | --config=FILE) [--imports=FILE]
"""

import json
import shlex
from collections.abc import Sequence

from absl import flags

from common import flows, settings
from common.assembly import command_line, memory, resolving
from common.base.errors import ChorusError, UsageError
from common.config.experiment import Experiment
from common.environments import scales
from common.process import machine
from common.process.children import call_in_child
from common.process.clocks import Wait
from launch.diagnostics import random_play

_POLICY_SECONDS = 20e-6  # Roughly what acting and writing add to a step, in a batch.


def run(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_experiment()
    defined.add(
        flags.DEFINE_float, "seconds", random_play.SECONDS, "How long to play.", lower_bound=0.1
    )
    defined.add_imports()
    defined.add_deadline()
    f = defined.parse(arguments)
    experiment = resolving.resolve(
        command_line.given(f), command_line.load_code(f), f.deadline_seconds
    )
    if not experiment.config.env.id:
        raise UsageError("There is no environment to check. `chorus episodes` checks a dataset.")

    wait = Wait(
        f"{experiment.config.env.id} to step", f.deadline_seconds, quiet_seconds=f.seconds + 10
    )
    outcome = call_in_child(
        "chorus-check", lambda: random_play.play(experiment, f.seconds), wait.tick
    )
    sections = {
        **_facts(experiment, outcome),
        "problems": outcome.problems,
        "notes": list(outcome.notes.values()),
        "suggested": [] if outcome.problems else _suggestions(experiment, outcome),
    }
    for name, lines in sections.items():
        for index, line in enumerate(lines):
            print(f"{'' if index else name:13}{line}")
    if outcome.problems:
        raise ChorusError(
            f"{experiment.config.env.id} is not ready to train. Mend the problems above."
        )
    print(f"{experiment.config.env.id} is ready to train.")


def _facts(experiment: Experiment, outcome: random_play.Outcome) -> dict[str, list[str]]:
    config, spaces = experiment.config, experiment.spaces
    mask = (
        ""
        if spaces.mask is None
        else f", masked by {'info' if spaces.mask_in_info else 'the observation'}"
    )
    facts = {
        "observation": [str(spaces.without_mask().observation)],
        "action": [f"{spaces.own_action}{mask}"],
    }
    if spaces.agents:
        facts["agents"] = [", ".join(spaces.agents.names)]
    if spaces.sets:
        facts["items"] = [
            f"room for {each.room} in {each}{', and the action picks one' * each.picked}"
            for each in spaces.sets
        ]
    if config.env.critic_keys:
        facts["critics"] = [f"only they see {', '.join(config.env.critic_keys)}"]
    if config.env.cost_key:
        facts["cost"] = [
            f"info[{config.env.cost_key!r}], up to {config.env.cost_limit:g} an episode"
        ]
    if spaces.copies is not None:
        facts["batched"] = [f"{spaces.copies or 'any number of'} copies step as one environment"]
    if outcome.steps:
        facts["speed"] = [
            f"{1 / outcome.step_seconds:,.0f} steps/s; "
            f"a reset takes {1000 * outcome.reset_seconds:.2g} ms"
        ]
    if count := len(outcome.returns):
        length, mean = sum(outcome.lengths) / count, sum(outcome.returns) / count
        facts["at random"] = [
            f"mean return {mean:,.4g} and length {length:,.0f}, over {count} episodes"
        ]
    elif outcome.steps:
        facts["at random"] = [f"mean reward {outcome.reward_sum / outcome.steps:,.4g} a step"]
    size = memory.estimate_bytes(experiment) / 2**30
    used = [
        f"{experiment.algorithm.title}, {config.actor.num_envs} environments an actor, "
        f"up to {size:.1f} GiB for the server"
    ]
    used += [f"those for a slow simulator, with {config.env.workers} workers"] * bool(
        config.env.slow
    )
    used += ["normalised observations"] * config.algorithm.normalize_observations
    return facts | {"settings": [*used, *filter(None, [flows.of(experiment).remark])]}


def _suggestions(experiment: Experiment, outcome: random_play.Outcome) -> list[str]:
    config, algorithm = experiment.config, experiment.config.algorithm
    lines = []
    spare = machine.cores() - 2
    if outcome.step_seconds > 5 * _POLICY_SECONDS and spare > 1 and not config.env.workers:
        lines.append(f"--num_actors={min(spare, 8)}, since stepping will be the bottleneck")
    if outcome.step_seconds >= resolving.SLOW_STEP_SECONDS and not config.env.slow:
        lines.append("--set env.slow=true, for workers and more learning from each step")
    if config.env.slow and config.env.step_timeout_seconds is None:
        limit = max(10, round(20 * max(outcome.step_seconds, outcome.reset_seconds)))
        lines.append(f"--set env.step_timeout_seconds={limit}, to replace a simulator that hangs")
    unscaled = (
        "normalize_observations" in settings.fields(algorithm)
        and not algorithm.normalize_observations
    )
    if outcome.largest_observation > scales.LARGE_VALUE and unscaled:
        lines.append(
            f"--set algorithm.normalize_observations=true, "
            f"since values reach {outcome.largest_observation:.3g}"
        )
    reward = outcome.largest_reward * getattr(algorithm, "reward_scale", 1)
    if "reward_scale" in settings.fields(algorithm) and reward and not 0.01 <= reward <= 100:
        lines.append(
            f"--set algorithm.reward_scale={1 / outcome.largest_reward:.1g}, "
            f"since rewards reach {outcome.largest_reward:.3g}"
        )
    if keys := sorted(outcome.info_scalars - {*config.env.info_keys, config.env.cost_key}):
        lines.append(f"{shlex.join(['--set', 'env.info_keys=' + json.dumps(keys)])}, to log those")
    if config.stop.eval_return is None:
        lines.append("--set stop.eval_return=GOAL, to stop once it is solved")
    return lines
