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
    script = runpy.run_path(str(ROOT / "docs" / "reference" / "update_config_page.py"))
    assert script["render"]() == script["PAGE"].read_text(), "Run `make docs`."
    assert script["render_pixels"]() == script["PIXELS_PAGE"].read_text(), "Run `make docs`."


def test_the_api_page_has_todays_docstrings():
    script = runpy.run_path(str(ROOT / "docs" / "reference" / "update_api_page.py"))
    assert script["render"]() == script["PAGE"].read_text(), "Run `make docs`."


@pytest.mark.parametrize("page", doc_pages.PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    for target, anchor in doc_pages.links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    listed = {target for target, _ in doc_pages.links(ROOT / "README.md")}
    assert set(doc_pages.PAGES) - listed == {ROOT / "README.md"}


def test_a_page_shows_each_example():
    shown = "".join(page.read_text() for page in doc_pages.PAGES)
    examples = [each.name for each in (ROOT / "examples").iterdir() if each.name[0] not in "._"]
    assert [name for name in examples if f"examples/{name}" not in shown] == []


def test_each_page_that_the_source_names_exists():
    packages = [each.parent for each in ROOT.glob("*/__init__.py")]
    files = [file for package in packages for file in package.rglob("*.py")]
    named = {name for file in files for name in re.findall(r"docs/[\w/]+\.md", file.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.slow
def test_tensorboard_starts():
    command = [Path(sys.executable).with_name("tensorboard"), "--version"]
    assert subprocess.check_output(command, text=True).startswith("2.15")
