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
    ("line", "shown"),
    [
        ("id = CartPole-v1", "id = CartPole-v1"),
        ("gamma: 0.9", "gamma: 0.9"),
        ("id = \u201cCartPole-v1\u201d", r"id = \u201cCartPole-v1\u201d"),
        ("\u00a0gamma = 1", r"\xa0gamma = 1"),
    ],
)
def test_a_faulty_line_is_shown_with_its_number_and_any_odd_character(line, shown):
    with pytest.raises(UsageError) as refusal:
        toml_text.parse(f"[algorithm]\n{line}\nseed = 1\n", "file")
    cause, quoted, fix = str(refusal.value).splitlines()
    assert "line 2" in cause and quoted.strip() == shown and "key = value" in fix


def test_a_file_in_another_encoding_is_refused_with_its_line(tmp_path):
    (path := tmp_path / "config.toml").write_bytes(f"\n{CLEAN}".encode("cp1252"))
    with pytest.raises(UsageError, match="line 2, is not UTF-8"):
        toml_text.read_file(path)


def test_a_slip_in_a_section_that_is_set_whole_is_shown_but_braces_elsewhere_are_text():
    with pytest.raises(UsageError, match=r"(?s)--set algorithm is not valid TOML.*dueling = True"):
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
