import contextlib
import json
import re
import shutil

import pytest
from PIL import Image

from common.base.errors import UsageError
from common.storage.run_folder import EVALUATION, RunFolder
from launch.results import entrants
from launch.sweeps import report
from launch.sweeps.run import Run
from tests.launch.results import ruled_envs  # noqa: F401
from tests.support import doc_pages, experiments
from tests.support.processes import ROOT, sets


def store_run(path, *assignments):
    path.mkdir(parents=True)
    RunFolder(path).record(experiments.make("Coin-v0", "random", *assignments))


def found(folder):
    with contextlib.ExitStack() as stack:
        return entrants.find(str(folder), "out", stack)


def test_only_runs_that_differ_in_nothing_but_the_seed_count_as_one(tmp_path):
    for seed in range(2):
        store_run(tmp_path / "a" / f"seed-{seed}", f"seed={seed}")
        store_run(tmp_path / "b" / f"seed-{seed}", f"seed={seed}")
    store_run(tmp_path / "short", "stop.env_steps=5000")
    store_run(tmp_path / "long", "stop.env_steps=9000")
    sizes = {each.name: len(each.runs) for each in found(tmp_path)}
    assert sizes == {"out/a": 2, "out/b": 2, "out/long": 1, "out/short": 1}
    assert [(each.name, each.kind) for each in found(tmp_path / "a")] == [("out", "seeds")]


def test_runs_from_different_environments_need_one_chosen_for_all(tmp_path):
    store_run(tmp_path / "a", "env.kwargs.bonus=1")
    store_run(tmp_path / "b", "env.kwargs.bonus=2", 'env.info_keys=["late"]')
    runs = [run for each in found(tmp_path) for run in each.runs]
    with pytest.raises(UsageError, match=r"--set env\.kwargs\.bonus=VALUE"):
        entrants.experiments(runs, None, [], 600)
    for_rules, of_run = entrants.experiments(runs, None, ["env.kwargs.bonus=3"], 600)
    for each in (for_rules, *of_run.values()):
        assert (each.config.env.kwargs, each.config.env.info_keys) == ({"bonus": 3}, ("late",))


def test_a_sweeps_table_sums_up_each_info_key_across_seeds(tmp_path):
    runs = [Run(tmp_path, (), None, seed, None, None, None, (), ()) for seed in range(4)]
    for run, late in zip(runs, [0, 2, 4, 90], strict=True):
        run.folder.best_policy.mkdir(parents=True)
        (run.folder.best_policy / EVALUATION).write_text(json.dumps({"info": {"late": late}}))
    assert runs[1].info() == {"eval_info/late": 2}
    assert report.info_columns(runs)["eval_info/late"].startswith("3.0 (")


def wording(text):
    """Without the numbers, and how the offline run stands to the rule, which luck may change."""
    lines = [line for line in text.splitlines() if not ("offline" in line and "lean" in line)]
    lines = [re.sub(r" \(\S+ to \S+\)", "", line) for line in lines]  # A perfect score has none.
    return {re.sub(r"[ -]*\d[\d,.]*| +", " ", line) for line in lines}


def test_the_guide_prints_what_it_shows(start, tmp_path):
    output = ""
    for language, text in doc_pages.blocks(ROOT / "docs" / "guides" / "comparing.md"):
        if name := re.match(r"# (\w+\.py)\n", text):
            (tmp_path / name[1]).write_text(text)
        elif language == "python":
            script = f"import sys; sys.path.insert(0, '')\n{text}sys.stdout.flush()"
            output = start("python", script).ends_with(0).output
        elif language == "sh":
            for words in doc_pages.commands(text):
                quick = sets("learner.xla=false") if words[1] == "train" else []
                output = start(*words, *quick).ends_with(0).output
        else:
            assert wording(text) <= wording(output), output
    assert len(Image.open(tmp_path / "comparison.png").getcolors(1 << 24)) > 100

    for seed in range(2):
        shutil.copytree(tmp_path / "runs" / "offline", tmp_path / "seeds" / str(seed))
    words = ["seeds", "random", "--env=CartPole-v1", "--episodes=8", "--output=", "--json"]
    printed = start("chorus", "compare", *words).ends_with(0).output.splitlines()[-1]
    seeds, _ = json.loads(printed)["policies"]
    assert seeds["kind"] == "seeds" and seeds["returns"][0] == seeds["returns"][1]
    assert "More seeds" in json.loads(printed)["verdict"]
