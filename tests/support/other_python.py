"""The second virtual environment that `make test` builds: NumPy 2, and nothing of Chorus's."""

import pytest

from tests.support.processes import ROOT


def find():
    folder = ROOT / ".venv-other"
    if not (folder / "ready").exists():
        pytest.skip("there is no .venv-other; `make test` builds it")
    return str(folder / "bin" / "python")
