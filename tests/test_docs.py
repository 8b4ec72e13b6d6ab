import re
import runpy

import pytest

from tests.support.processes import ROOT


def test_the_config_page_lists_todays_settings():
    script = runpy.run_path(str(ROOT / "docs" / "update_config_page.py"))
    assert script["render"]() == script["PAGE"].read_text(), "Run `make docs`."
    assert script["render_pixels"]() == script["PIXELS_PAGE"].read_text(), "Run `make docs`."


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name
)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
