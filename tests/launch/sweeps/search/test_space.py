import pytest

from common.base.errors import UsageError
from launch.sweeps.search import space
from launch.sweeps.search.space import Choices, Interval


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.9..0.999", Interval(0.9, 0.999, log=False, whole=False)),
        (" -3 .. 5 ", Interval(-3, 5, log=False, whole=True)),
        ("log:1e-4..1e-2", Interval(1e-4, 1e-2, log=True, whole=False)),
        ("log:8..512", Interval(8, 512, log=True, whole=True)),
        ("none, 0.5", Choices(("none", "0.5"))),
        ("[64,64],[256],[]", Choices(("[64,64]", "[256]", "[]"))),
        ("../a,'b,c'", Choices(("../a", "'b,c'"))),
    ],
)
def test_each_form_of_a_range_is_read(text, expected):
    assert space.parse([f"a.b={text}"]) == {"a.b": expected}


@pytest.mark.parametrize(
    ("texts", "advice"),
    [
        (["a.b"], "KEY=RANGE"),
        (["=1..2"], "KEY=RANGE"),
        (["a.b=0.5"], "use --set"),
        (["a.b=1-5"], "LOW..HIGH"),
        (["a.b=1..5..2"], "LOW..HIGH"),
        (["a.b=0...5"], "LOW..HIGH"),
        (["a.b=0..inf"], "LOW..HIGH"),
        (["a.b=5..5"], "below the second"),
        (["a.b=log:0..1"], "above 0"),
        (["a.b=1,2,"], "extra comma"),
        (["a.b=1,1"], "same choice twice"),
        (["a.b=1..3,8"], "never both"),
        (["a.b=log:1,8"], "never both"),
        (["a.b=1,2", "a.b=3,4"], "names a.b twice"),
    ],
)
def test_a_wrong_range_is_refused_with_the_fix(texts, advice):
    with pytest.raises(UsageError, match=advice):
        space.parse(texts)


def test_rounding_keeps_a_narrow_range_apart_and_stays_inside_it():
    assert Interval(1e-4, 1e-2, log=True, whole=False).rounded(0.00123456) == "0.00123"
    assert Interval(0.999, 0.9999, log=False, whole=False).rounded(0.99951234) == "0.9995123"
    assert Interval(0.0, 0.99996, log=False, whole=False).rounded(0.99995) == "0.99996"
    assert Interval(1e3, 1e5, log=True, whole=True).rounded(12345) == "12345"
