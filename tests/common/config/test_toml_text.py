import re

import pytest

from common.base import limits
from common.base.errors import UsageError
from common.config import toml_text

CLEAN = '# caf\u00e9\nseed = 3\n\n[env]\nid = "CartPole-v1"\n'


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "config.toml"
    path.write_bytes(CLEAN.replace("\n", newline).encode(encoding))
    assert toml_text.read_file(path) == {"seed": 3, "env": {"id": "CartPole-v1"}}


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("id = \u201cCartPole-v1\u201d", "straight quotes"),
        ("id = CartPole-v1", "Put text in quotes"),
        ("double = True", "lower case"),
        ("gamma = 0,99", "Write numbers like"),
        ("gamma = .99", "zero before"),
        ("gamma\u00a0= 1", "invisible"),
        ("eval_return = \u2212200", "plain minus"),
        ("```toml", "Markdown"),
        ("gamma: 0.9", "key = value"),
    ],
)
def test_a_common_slip_is_shown_with_its_line_and_fix(line, advice):
    with pytest.raises(UsageError, match=f"(?s)line 2.*{re.escape(line)}.*{advice}"):
        toml_text.parse(f"[algorithm]\n{line}\n", "file")


def test_a_slip_in_a_section_that_is_set_whole_is_shown_but_braces_elsewhere_are_text():
    with pytest.raises(UsageError, match=r"(?s)--set algorithm is not valid TOML.*lower case"):
        toml_text.parse_assignment("algorithm={dueling = True}")
    assert toml_text.parse_assignment("env.kwargs.a={b}") == {"env": {"kwargs": {"a": "{b}"}}}


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"absent\.toml: No such file"):
        toml_text.read_file(tmp_path / "absent.toml")


@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 20 + "]" * 20,
        "a = " + "[" * 100_000,
        "a" + ".a" * 200_000 + " = 1",
        "[a" + ".a" * 200_000 + "]",
        "a = {b" + '."b"' * 200_000 + " = 1}",
    ],
    ids=["lists", "unclosed", "dotted key", "dotted table", "inline key"],
)
def test_deep_nesting_is_refused(text):
    with pytest.raises(UsageError, match="nested more than 16"):
        toml_text.parse(text, "file")


def test_a_huge_file_is_refused(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text("#" * (limits.CONFIG_BYTES + 1))
    with pytest.raises(UsageError, match="over the limit"):
        toml_text.read_file(path)
