"""The examples in the docs' pages."""

import re
import shlex

from tests.support.processes import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page):
    """Each fenced block's language and text."""
    return re.findall(r"(?ms)^ *```(\w*)\n(.*?)^ *```", page.read_text())


def links(page):
    """The file and the anchor that each link within the project leads to."""
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        yield (page.parent / name).resolve() if name else page, anchor


def commands(text):
    """The words of each line that starts one of our programs, up to any pipe or redirection."""
    for line in text.replace("\\\n", " ").splitlines():
        words = shlex.split(re.split(r" [|>&]", line.replace("$task", "0"))[0], comments=True)
        if words and words[0].startswith("chorus"):
            yield words
