"""Policies' scores on the same episodes become differences, a verdict and a table."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from launch.results import estimates, scoring, tables

_MOST_PAIRS_SHOWN = 10
_SEEDS_FOR_RARE_FAILURES = 6


@dataclasses.dataclass(frozen=True)
class Scored:
    name: str
    kind: str  # rule, run or seeds.
    runs: Sequence[str]  # Their folders.
    scores: Sequence[dict[str, Any]]  # From `Scorer.score`, one for each run or for the rule.


def compare(entries: Sequence[Scored]) -> dict[str, Any]:
    """The `policies`, highest first, the `differences` of each pair, and a `verdict`."""
    scored = [
        (entry, estimates.of_returns([each["returns"] for each in entry.scores], stratum))
        for stratum, entry in enumerate(entries)
    ]
    scored.sort(key=lambda pair: -pair[1].value)
    pairs = list(itertools.combinations(scored, 2))
    risk = estimates.RISK / max(len(pairs), 1)  # Bonferroni: each pair is a chance to be wrong.
    differences = []
    for (first, higher), (second, lower) in pairs:
        gap = higher - lower
        better, same = gap.sign(risk) > 0, not np.asarray(gap.returns).any()
        needs = "seeds" if gap.needs_seeds(risk) else "episodes"
        differences.append(
            {
                "first": first.name,
                "second": second.name,
                "difference": gap.value,
                "interval": gap.interval(risk),
                "verdict": "better" if better else "cannot tell",
                "needs": None if better or same else needs,
            }
        )
    policies = [_policy(*each) for each in scored]
    return {"policies": policies, "differences": differences, "verdict": _verdict(differences)}


def _policy(entry: Scored, estimate: estimates.Estimate) -> dict[str, Any]:
    scores = entry.scores
    keys = dict.fromkeys(key for each in scores for key in each["info"])
    info = {key: [each["info"][key] for each in scores if key in each["info"]] for key in keys}
    return {
        "name": entry.name,
        "kind": entry.kind,
        "score": estimate.value,
        "interval": estimate.interval(),
        "mean_return": float(np.mean([each["mean_return"] for each in scores])),
        "info": {key: estimates.of_seeds(values).value for key, values in info.items()},
        "cut_episodes": sum(each["cut_episodes"] for each in scores),
        "cut_at": max(each["cut_at"] or 0 for each in scores) or None,
        "failed_episodes": sum(each["failed_episodes"] for each in scores),
        "runs": list(entry.runs),
        "returns": [each["returns"] for each in scores],
    }


def _verdict(differences: Sequence[dict[str, Any]]) -> str:
    """How the one with the highest score stands to the others."""
    if not differences:
        return "There is nothing to compare it with."
    leader = differences[0]["first"]
    led = [each for each in differences if each["first"] == leader]
    beaten = [each["second"] for each in led if each["verdict"] == "better"]
    sentences = [f"{leader} is better than {_listed(beaten, 'and')}."] if beaten else []
    if close := [each for each in led if each["second"] not in beaten]:
        needs = " or ".join(sorted({each["needs"] for each in close} - {None}))
        sentences += [
            f"Cannot tell {leader} from {_listed([each['second'] for each in close], 'or')}.",
            f"More {needs} may settle that." if needs else "Their returns were the same.",
        ]
    return " ".join(sentences)


def _listed(names: Sequence[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def shown_differences(comparison: dict[str, Any]) -> list[dict[str, Any]]:
    """Of many policies, only those with the highest one."""
    pairs = comparison["differences"]
    return pairs if len(pairs) <= _MOST_PAIRS_SHOWN else pairs[: len(comparison["policies"]) - 1]


def heading(comparison: dict[str, Any]) -> str:
    count = comparison["episodes"]
    return f"{comparison['env']}, the same {count:,} episode{'s' * (count > 1)} for each"


def as_text(comparison: dict[str, Any]) -> str:
    policies = comparison["policies"]
    digits = estimates.digits([np.abs(each["returns"]).max() for each in policies])
    scores = [
        {
            "policy": each["name"],
            "kind": f"{len(each['runs'])} seeds" if each["kind"] == "seeds" else each["kind"],
            "mean return (95% interval)": estimates.as_text(
                each["score"], each["interval"], digits
            ),
            **{f"info/{key}": f"{value:.4g}" for key, value in each["info"].items()},
        }
        for each in policies
    ]
    differences = [
        {
            "policy": each["first"],
            "against": each["second"],
            "paired difference": estimates.as_text(each["difference"], each["interval"], digits),
            "verdict": each["verdict"],
        }
        for each in shown_differences(comparison)
    ]
    parts = [
        f"{heading(comparison)}.",
        *(tables.as_text(rows) for rows in (scores, differences) if rows),
        "\n".join(_notes(comparison)),
        comparison["verdict"],
    ]
    return "\n\n".join(filter(None, parts))


def _notes(comparison: dict[str, Any]) -> Iterator[str]:
    policies, pairs = comparison["policies"], len(comparison["differences"])
    if seeds := [len(each["runs"]) for each in policies if each["kind"] == "seeds"]:
        yield "The score of several seeds is the interquartile mean of their mean returns."
        if min(seeds) < _SEEDS_FOR_RARE_FAILURES:
            yield f"{min(seeds)} seeds can miss a failure that only some seeds have."
    if pairs > 1:
        yield f"The differences' intervals are wider, so that all {pairs} hold together at 95%."
    if len(shown_differences(comparison)) < pairs:
        yield "--json gives the other pairs."
    for each in policies:
        yield from (f"Episodes of {each['name']}: {caveat}." for caveat in scoring.caveats(each))
