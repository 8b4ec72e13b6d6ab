import hashlib
from pathlib import Path

import chorus
from tests.support.processes import ROOT

SCRIPT = Path(__file__).with_name("public_names.py")


def test_a_program_written_against_the_release_still_runs(start):
    code = f"{SCRIPT.read_text()}\nimport gc\nassert not gc.get_freeze_count()"
    start("python", code).ends_with(0, "Solved in", "refused: Unknown setting stop.env_step")


def test_that_program_uses_every_public_name():
    assert all(f"    {name},\n" in SCRIPT.read_text() for name in chorus.__all__)


def test_the_releases_examples_are_unchanged():
    """Other tests run each of them. A better example gets a new file."""
    names = "dm_env_env my_agent my_env my_network old_gym_env py_environment soft_q"
    names += " stock_collector stock_sampler"
    text = "".join((ROOT / "examples" / f"{name}.py").read_text() for name in names.split())
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "496709dbd3e047a6"
