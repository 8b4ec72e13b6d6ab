import numpy as np
import pytest
from scipy import stats

from launch.results import comparing, estimates


def scored(name, returns, **more):
    rows = np.atleast_2d(returns)
    plain = {"info": {}, "cut_episodes": 0, "cut_at": None, "failed_episodes": 0} | more
    scores = [{"returns": row.tolist(), "mean_return": row.mean(), **plain} for row in rows]
    kind = "seeds" if len(rows) > 1 else "run"
    return comparing.Scored(name, kind, [name] * len(rows), scores)


def compared(**tables):
    return comparing.compare([scored(name, table) for name, table in tables.items()])


@pytest.mark.parametrize("count", [3, 10, 200])
def test_the_interval_of_normal_returns_is_students(count):
    returns = np.random.default_rng(0).normal(size=count)
    low, high = stats.ttest_1samp(returns, 0).confidence_interval()
    expected = pytest.approx([low, high], abs=(high - low) / 10)
    assert estimates.of_returns(returns).interval() == expected
    assert estimates.of_returns(returns[:1]).interval() is None


def test_the_score_of_seeds_is_their_interquartile_mean():
    assert estimates.of_seeds([-900, 0, 1, 2, 3, 6, 7, 50]).value == 3
    assert estimates.of_returns([[-9, -9], [1, 3], [3, 5], [9, 9]]).value == 3


def test_pairing_finds_a_small_lead_among_very_different_episodes():
    random = np.random.default_rng(0)
    episodes = random.normal(0, 100, 20)
    result = compared(old=episodes, new=episodes + random.normal(1, 0.5, 20))
    assert result["verdict"] == "new is better than old."


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ([1] * 5, [0] * 5, "More episodes"),  # One time in 16, five tosses come out alike.
        ([1] * 6, [0] * 6, "a is better than b"),
        ([9], [0], "More episodes"),
        ([[9] * 9] * 2, [0] * 9, "More seeds"),
        ([[9] * 9] * 3, [0] * 9, "a is better than b"),
        ([[1] * 99, [2] * 99, [30] * 99], [0] * 99, "More seeds"),
        ([[0.1] * 9] * 3, [0.1] * 9, "returns were the same"),
    ],
)
def test_a_verdict_needs_enough_episodes_and_seeds(first, second, verdict):
    assert verdict in compared(a=first, b=second)["verdict"]


def test_three_seeds_each_settle_one_pair_but_not_three():
    """If half of all seeds fail, equal algorithms get such a pair of results one time in 32."""
    good, bad = np.ones((3, 20)), np.zeros((3, 20))
    assert compared(a=good, b=bad)["verdict"] == "a is better than b."
    assert "Cannot tell a from b or c. More seeds" in compared(a=good, b=bad, c=bad)["verdict"]


@pytest.mark.parametrize("shape", [(2, 1, 8), (5, 1, 12), (2, 3, 8)])
def test_equal_policies_seldom_get_a_verdict(monkeypatch, shape):
    """`shape` is the policies, their seeds and the episodes. At 5%, 13 of 120 is a rare count."""
    monkeypatch.setattr(estimates, "_RESAMPLES", 100)
    random, wrong = np.random.default_rng(0), 0
    for _ in range(120):
        tables = random.normal(size=shape) + random.normal(size=shape[2])
        tables += random.normal(size=(*shape[:2], 1)) * (shape[1] > 1)
        result = comparing.compare([scored(str(n), table) for n, table in enumerate(tables)])
        wrong += any(each["verdict"] == "better" for each in result["differences"])
    assert wrong < 13


def test_the_text_has_info_and_cut_episodes_and_only_the_leaders_pairs_of_many():
    more = {"info": {"late": 0.25}, "cut_episodes": 2, "cut_at": 1000}
    entries = [scored(f"p{n}", np.arange(20.0) + n, **more) for n in range(6)]
    text = comparing.as_text({"env": "A-v0", "episodes": 20} | comparing.compare(entries))
    assert text.count("better\n") == 5 and text.endswith("p5 is better than p4, p3, p2, p1 and p0.")
    assert "info/late" in text and "0.25" in text and "2 had not ended after 1,000 steps" in text
