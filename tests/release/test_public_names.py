import sys
import tarfile
from pathlib import Path

import chorus
from tests.support.processes import ROOT

SCRIPT = Path(__file__).with_name("public_names.py")
# The program loads the policy of step 0, which a run on a slow machine has pruned by its end.
KEEP_ALL = """
import chorus
released = chorus.train
chorus.train = lambda *words, settings, **named: released(
    *words, settings=settings | {"publish.keep": 1000}, **named
)
"""


def test_a_program_written_against_the_release_still_runs(start):
    code = f"{KEEP_ALL}{SCRIPT.read_text()}\nimport gc\nassert not gc.get_freeze_count()"
    start("python", code).ends_with(0, "Solved in", "refused: Unknown setting stop.env_step")


def test_that_program_uses_every_public_name_of_the_release():
    unused = {name for name in chorus.__all__ if f"    {name},\n" not in SCRIPT.read_text()}
    later = {"Collection", "Comparison", "Evaluation", "collect", "compare", "evaluate"}
    assert unused == {*later, "register_rule"}


def test_a_run_that_began_in_python_resumes_with_the_kwargs_that_it_got_then(start, tmp_path):
    with tarfile.open(ROOT / "tests" / "data" / "release_443f8d6_python.tar.xz") as stored:
        stored.extractall(tmp_path)
    script = ROOT / "tests" / "release" / "python_run.py"
    start(sys.executable, script, 32).ends_with(0, "Resuming", "Updates: 32")
