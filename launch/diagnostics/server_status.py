"""Watches a server for a moment, and says what its run is doing."""

import time
from typing import Any

import msgspec

from common import flows
from common.wire import messages, tables
from common.wire.connection import Connection, Info, can_insert, can_sample, inserts

_POLLS = 40
_SECONDS = 2.0


def take(address: str, instance: str) -> dict[str, Any]:
    """Reads only one-slot tables, so it takes nothing away from the run."""
    connection = Connection(address, instance)

    def latest(table: str, kind: type) -> Any:
        return connection.read(table, kind) if connection.info()[table].current_size else None

    first, began = latest(tables.STATE, messages.RunState), time.monotonic()
    polls = [connection.info()]
    for _ in range(_POLLS):
        time.sleep(_SECONDS / _POLLS)
        polls.append(connection.info())
    state, seconds = latest(tables.STATE, messages.RunState), time.monotonic() - began
    description = connection.read(tables.DESCRIPTION, messages.Description)
    experiment = description.experiment.read(f"the server at {address}")
    config, flow = experiment.config, flows.of(experiment)
    pack = config.replay.sequences_per_item
    beating = inserts(polls[-1], tables.STATE) > inserts(polls[0], tables.STATE)
    learner = state.status if state and (beating or state.ended) else "absent"
    status = latest(tables.STATUS, messages.Status) if beating else None
    before, after = (poll[tables.EXPERIENCE].rate_limiter_info for poll in (polls[0], polls[-1]))

    def rate(name: str) -> float:
        return max(0, getattr(state, name) - getattr(first, name)) / seconds if first else 0.0

    return {
        "env": messages.printable(flow.subject),
        "algorithm": config.algorithm.name,
        "learner": learner,
        "train_steps": state.train_steps if state else 0,
        "env_steps": state.env_steps if state else 0,
        "train_steps_per_second": rate("train_steps"),
        "env_steps_per_second": rate("env_steps"),
        "inserts_per_second": (after.insert_stats.completed - before.insert_stats.completed)
        * pack
        / seconds,
        "samples_per_second": (after.sample_stats.completed - before.sample_stats.completed)
        * pack
        / seconds,
        "replay_size": polls[-1][tables.EXPERIENCE].current_size * pack,
        "replay_capacity": config.replay.capacity,
        "actors": msgspec.to_builtins(status.actors) if status else [],
        "bottleneck": _bottleneck(polls, learner, limited=flow.paced),
        "tables": {
            name: {"items": polls[-1][name].current_size, "max_items": polls[-1][name].max_size}
            for name in tables.ALL
        },
        "metrics": status.metrics if status else {},
    }


def _bottleneck(polls: list[Info], learner: str, *, limited: bool) -> str:
    """The side that the rate limiter makes the other wait for."""
    if learner != "running":
        return "learner" if learner == "absent" else "none"
    experience = [poll[tables.EXPERIENCE] for poll in polls]
    if all(not can_sample(table) for table in experience):
        return "actors"
    if not limited:
        return "none"
    starved = sum(not can_sample(table) for table in experience)
    full = sum(not can_insert(table) for table in experience)
    return "actors" if starved > full else "learner" if full else "none"


_MEANINGS = {
    "actors": "the actors; the learner waits for experience, so more actors would help",
    "learner": "the learner; the actors wait for it, so more actors would not help",
    "none": "neither side waits for the other",
}


def as_text(status: dict[str, Any]) -> str:
    actors = [
        f"task {actor['task']} ({actor['role']}), seen {actor['seconds_since_report']:.1f} s ago"
        for actor in status["actors"]
    ]
    sizes = [f"{name} {t['items']:,}/{t['max_items']:,}" for name, t in status["tables"].items()]
    unseen = "unknown without a learner" if status["learner"] == "absent" else "none seen lately"
    lines = {
        "run": f"{status['algorithm']} on {status['env']}",
        "learner": status["learner"],
        "steps": f"{status['env_steps']:,} ({status['env_steps_per_second']:,.0f}/s)",
        "updates": f"{status['train_steps']:,} ({status['train_steps_per_second']:,.0f}/s)",
        "replay": f"{status['replay_size']:,} of {status['replay_capacity']:,} sequences; "
        f"{status['inserts_per_second']:,.0f}/s in, {status['samples_per_second']:,.0f}/s out",
        "bottleneck": _MEANINGS[status["bottleneck"]],
        "actors": "\n".join(actors) or unseen,
        "table items": "\n".join(sizes),
    }
    return "\n".join(
        f"{name:13}" + text.replace("\n", "\n" + " " * 13) for name, text in lines.items()
    )
