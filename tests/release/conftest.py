import json
import tarfile

import pytest

from tests.support import changed_defaults
from tests.support.processes import ROOT


@pytest.fixture
def release(tmp_path):
    """Unpacks what commit 443f8d6 wrote, and gives the commands that wrote it."""
    with tarfile.open(ROOT / "tests" / "data" / "release_443f8d6.tar.xz") as stored:
        stored.extractall(tmp_path)
    return json.loads((tmp_path / "commands.json").read_text())


@pytest.fixture
def later(start):
    """Starts a command of a Chorus in which every default and every preset has changed."""
    return lambda *words: start(*words, first=changed_defaults.apply)
