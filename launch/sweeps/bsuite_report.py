"""bsuite's scores of a sweep's runs, as rows."""

import itertools
from collections.abc import Sequence
from typing import Any

from launch.results import tables
from launch.sweeps import bsuite_runs
from launch.sweeps.run import Run


def each_seed(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Writes bsuite's logs, a folder for each variant and seed, and scores each experiment."""
    rows = []
    for group in tables.groups(runs, lambda run: (run.variant, run.seed)):
        first, ids = group[0], [str(run.bsuite_id) for run in group]
        folder = first.variant_folder / "bsuite_logs" / f"seed-{first.seed}"
        whole = [
            bsuite_runs.write_log(i, r.folder.episode_log(0), folder)
            for i, r in zip(ids, group, strict=True)
        ]
        scores = bsuite_runs.scores(folder, list(itertools.compress(ids, whole)))
        axes = {key: value for key, value in first.labels.items() if key != "bsuite_id"}
        for own in tables.groups(
            zip(ids, whole, strict=True), lambda pair: bsuite_runs.experiment_of(pair[0])
        ):
            name, counted = bsuite_runs.experiment_of(own[0][0]), [i for i, ok in own if ok]
            count = f"{len(counted)} of {bsuite_runs.size_of(name)}"
            figures = {
                "seed": first.seed,
                "score": scores.get(name),
                "ids": " ".join(counted),
                "logs": str(folder),
            }
            rows.append(
                {**axes, "experiment": name, "ids played to their budget": count, **figures}
            )
    return rows


def means(scores: Sequence[dict[str, Any]]) -> list[dict[str, str]]:
    def labels(row: dict[str, Any]) -> dict[str, str]:
        return dict(itertools.takewhile(lambda pair: pair[0] != "seed", row.items()))

    return [
        {
            **labels(group[0]),
            "seeds": str(len(group)),
            "bsuite's score": tables.across_seeds([r["score"] for r in group]),
        }
        for group in tables.groups(scores, lambda row: tuple(labels(row).items()))
    ]
