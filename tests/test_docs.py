import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import doc_pages
from tests.support.processes import ROOT


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_config_page_lists_todays_settings():
    script = runpy.run_path(str(ROOT / "docs" / "update_config_page.py"))
    assert script["render"]() == script["PAGE"].read_text(), "Run `make docs`."
    assert script["render_pixels"]() == script["PIXELS_PAGE"].read_text(), "Run `make docs`."


def test_the_api_page_has_todays_docstrings():
    script = runpy.run_path(str(ROOT / "docs" / "update_api_page.py"))
    assert script["render"]() == script["PAGE"].read_text(), "Run `make docs`."


@pytest.mark.parametrize("page", doc_pages.PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.slow
def test_tensorboard_starts():
    command = [Path(sys.executable).with_name("tensorboard"), "--version"]
    assert subprocess.check_output(command, text=True).startswith("2.15")
