"""The packages of `.venv-other`, which has newer versions than Chorus's own environment."""

import pytest

from tests.support.processes import ROOT

_VENV = ROOT / ".venv-other"


def python():
    if not (_VENV / "ready").exists():
        pytest.skip(".venv-other is not there; `make .venv-other/ready` builds it")
    return _VENV / "bin" / "python"


def as_if_installed(name, folder):
    """Variables under which a new process finds that environment's `name` before our own."""
    found = list(python().parents[1].glob(f"lib/*/site-packages/{name}*"))
    assert found, f".venv-other has no {name}"
    folder.mkdir()
    for path in found:
        (folder / path.name).symlink_to(path)
    return {"PYTHONPATH": str(folder)}
