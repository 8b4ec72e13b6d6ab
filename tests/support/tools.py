"""Programs that some tests need, which `make tools` puts in .tools."""

import os
import shutil

import pytest

from tests.support.processes import ROOT


def need(name):
    found = shutil.which(name, path=f"{ROOT / '.tools' / 'bin'}:{os.environ['PATH']}")
    if not found:
        pytest.skip(f"{name} is not installed; `make tools` installs it")
    return found
