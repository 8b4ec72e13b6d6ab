"""The docs' examples, run as a reader would run them."""

import importlib
import re
import sqlite3
import sys

import pytest

import chorus
from common import config, settings
from common.algorithms import catalogue
from common.assembly import command_line
from common.process import children
from tests.support import doc_pages, other_packages
from tests.support.processes import ROOT, sets, summary

DOCS = ROOT / "docs"
# Added to each command by its subcommand, unless the page shows output. The last of a flag wins.
BRIEF = sets("stop.seconds=1", "eval.episodes=1")
SHORTER = {
    # An untrained policy may never serve a ball in Breakout.
    "train": [*BRIEF, *sets("eval.max_episode_steps=50")],
    "sweep": [*BRIEF, "--seeds=1"],
    "search": ["--trials=1", "--seeds=1", *sets("stop.env_steps=1500", "eval.episodes=1")],
    "check": ["--seconds=0.1"],
    "eval": ["--episodes=2"],
}
# They need a cluster, other machines, a live run, a user's own files, or an edit to the source.
ONLY_PARSED = ("chorus-", "chorus k8s", "chorus status", "highway", "episodes import", "soft_q")
# Files, a method, the example algorithm's setting, and Kubernetes resources.
NO_SETTINGS = {"metrics.jsonl", "metrics.dropped", "learner.lease", "env.step"}
NO_SETTINGS |= {"algorithm.temperature", "learner.gpus", "learner.storage", "learner.tpus"}
MAINS = {
    "chorus-actor": "actor",
    "chorus-learner": "learner",
    "chorus-replay-server": "replay_server",
}


def can_run(words):
    return not any(each in " ".join(words) for each in ONLY_PARSED)


def commands_of(page):
    shell = "\n".join(text for language, text in doc_pages.blocks(page) if language == "sh")
    return list(doc_pages.commands(shell))


def has_examples_to_run(page):
    return "```python" in page.read_text() or any(map(can_run, commands_of(page)))


class Reader:
    def __init__(self, start, folder, shortened):
        self._start, self._folder, self._shortened = start, folder, shortened
        self._script, self._output = "", ""
        (folder / "examples").symlink_to(ROOT / "examples")

    def follow(self, page):
        blocks = [*doc_pages.blocks(page), ("end", "")]
        for language, text in sorted(blocks, key=lambda block: block[0] != "toml"):
            # Python that imports nothing goes on from the block before it.
            if language != "python" or text.startswith(("import ", "from ")):
                self._run_script()
            if name := re.match(r"# (\w+\.py)\n", text):
                (self._folder / name[1]).write_text(text)
            elif language == "toml":
                (self._folder / "my.toml").write_text(text)
            elif language == "python":
                self._script += text
            elif language == "sh":
                self._run_commands(text)
            elif language == "text":
                self._compare(text)

    def _run_commands(self, text):
        for words in doc_pages.commands(text):
            if can_run(words):
                kind = "search" if "--search" in words else words[1]
                shorter = SHORTER.get(kind, []) if self._shortened else []
                if "dataset.uri" in str(words) and not re.search("--env|--preset", str(words)):
                    shorter = sets("stop.seconds=1") * bool(shorter)  # It cannot be evaluated.
                shorter = [] if "--dataset" in str(words) else shorter
                self._output = self._start(*words, *shorter).ends_with(0).output

    def _run_script(self):
        if script := self._script:
            apart = "onnxruntime" in script and "tensorflow" not in script
            python = other_packages.python() if apart else sys.executable
            command = self._start(python, "-c", script, env={"ORT_DISABLE_TELEMETRY": "1"})
            self._script, self._output = "", command.ends_with(0).output

    def _compare(self, shown):
        """But for the numbers, and the lines that depend on the machine's speed or on luck."""

        def wording(text):
            lines = re.sub(r"-?\d[\d,.]*(e[+-]\d+)?|\S*bin/|\b(s|min)\b", "", text).splitlines()
            return [re.sub(r"(?<=\S) +", " ", line) for line in lines]

        for line in wording(shown):
            timed = line.startswith(("steps ", "settings ", "suggested ", " " * 13))
            ranks_a_run = "verdict" in shown and "runs/" in line
            if not (timed or ranks_a_run):
                assert line in wording(self._output), self._output


def test_the_tutorial_prints_what_it_shows(start, tmp_path):
    Reader(start, tmp_path, shortened=False).follow(DOCS / "tutorial.md")


@pytest.mark.learning
@pytest.mark.parametrize(
    "page",
    [each for each in doc_pages.PAGES if each.name != "tutorial.md" and has_examples_to_run(each)],
    ids=lambda p: p.name,
)
def test_each_pages_examples_run(start, tmp_path, page):
    Reader(start, tmp_path, shortened="```text" not in page.read_text()).follow(page)


@pytest.mark.parametrize(
    "page", list(filter(commands_of, doc_pages.PAGES)), ids=lambda page: page.name
)
def test_each_command_has_only_flags_that_exist(monkeypatch, page):
    parse = command_line.Flags.parse

    def parse_only(*arguments):
        parse(*arguments)
        raise children.Done

    monkeypatch.setattr(command_line.Flags, "parse", parse_only)
    monkeypatch.setattr(command_line, "run", lambda command: command(sys.argv[1:]))
    for words in commands_of(page):
        monkeypatch.setattr(sys, "argv", words)
        with pytest.raises(children.Done):
            importlib.import_module(f"{MAINS.get(words[0], 'launch')}.main").main()


@pytest.mark.parametrize("page", doc_pages.PAGES, ids=lambda page: page.name)
def test_each_setting_that_a_page_names_exists(page):
    kinds = [*config.SECTIONS.items(), *(("algorithm", a.settings) for a in catalogue.built_in())]
    known = {f"{section}.{key}" for section, kind in kinds for key in settings.fields(kind)}
    named = re.findall(rf"(?:`|--set |\")((?:{'|'.join(config.SECTIONS)})\.\w+)", page.read_text())
    assert set(named) - known <= NO_SETTINGS


@pytest.mark.parametrize("page", doc_pages.PAGES, ids=lambda page: page.name)
def test_each_python_name_that_a_page_uses_is_public(page):
    assert set(re.findall(r"(?<![\w\"/.])chorus\.(\w+)", page.read_text())) <= set(chorus.__all__)


@pytest.mark.learning
def test_the_trackers_examples_log_each_evaluation(start, tmp_path):
    python = ROOT / ".venv-trackers" / "bin" / "python"
    if not python.exists():
        pytest.skip(".venv-trackers is not there; `make .venv-trackers/ready` builds it")
    local = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}
    local |= {"WANDB_MODE": "offline", "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}
    for name in ("mlflow", "wandb"):
        start(python, ROOT / "examples" / f"log_to_{name}.py", env=local).ends_with(0)
    best = summary(tmp_path / "runs" / "mlflow")["eval_return"]
    query = "select value from metrics where key = 'eval_return'"
    assert (best,) in sqlite3.connect(tmp_path / "mlflow.db").execute(query).fetchall()
    (log,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    assert b"best_eval_return" in log.read_bytes()


KINDS = [("my", "MyEnv"), ("goal", "Rover"), ("memory", "Echo"), ("mixed", "Climate")]
KINDS += [("agents", "Chores")]


def example(file, env):
    return [f"--imports={ROOT / 'examples' / file}_env.py", f"--env={env}-v0"]


@pytest.mark.parametrize(("file", "env"), KINDS)
def test_the_example_of_each_kind_of_task_is_ready_to_train(start, file, env):
    checked = start("chorus", "check", *example(file, env), "--seconds=0.1")
    assert "notes" not in checked.ends_with(0, "is ready").output


@pytest.mark.learning
@pytest.mark.parametrize(("file", "env"), KINDS)
def test_the_example_of_each_kind_of_task_is_solved(start, file, env):
    own = ["--algorithm=ppo", "--set=algorithm.lstm_size=64"] * (file == "memory")
    start("chorus", "train", *example(file, env), *own, "--root_dir=run").ends_with(0, "Solved")
