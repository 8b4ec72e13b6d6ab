import math

import numpy as np
import pytest

from common.environments.info_keys import InfoKeys, numbers_in

EPISODE = [
    {"lost": 1, "costs": {"holding": 8.0}, "stockout": 1, "a.b": 1, "max:x": 9},
    {"lost": 5, "costs": {"holding": 2.0}, "a.b": 2, "max:x": 1, "text": "no"},
    {"lost": 3, "costs": {"holding": -1.0}, "a.b": 3, "max:x": 2, "success": True},
]


def played(name, episodes=2):
    keys = InfoKeys([name], 1)
    for _ in range(episodes):
        keys.start(0)
        for number, info in enumerate(EPISODE, 1):
            keys.note(0, info, last=number == len(EPISODE))
    return keys


@pytest.mark.parametrize(
    ("name", "value", "warning"),
    [
        ("lost", 3, ""),
        ("sum:lost", 9, ""),
        ("mean:lost", 3, ""),
        ("max:lost", 5, ""),
        ("costs.holding", -1, ""),
        ("mean:costs.holding", 3, ""),
        ("a.b", 3, ""),
        ("max:x", 2, ""),
        ("success", 1, ""),
        ("stockout", 1, "stockout on only 2 of 6 steps"),
        ("sum:stockout", 1, "count as 0"),
        ("mean:stockout", 1, "over those steps alone"),
        ("costs.holdign", math.nan, "no number at costs.holdign in 6 steps"),
        ("costs", math.nan, "no number at costs"),
        ("text", math.nan, "no number at text"),
        ("sum:absent", 0, "no number at absent"),
    ],
)
def test_each_form_of_key_gives_its_figure_and_a_missing_one_is_reported(name, value, warning):
    keys = played(name)
    assert keys.values[0, 0] == pytest.approx(value, nan_ok=True)
    assert [warning in each for each in keys.warnings(final=True)] == [True] * bool(warning)


def test_a_long_run_reports_a_key_once_and_before_its_end():
    assert not list(played("absent").warnings())
    keys = played("absent", episodes=100)
    assert [len(list(keys.warnings())) for _ in range(2)] == [1, 0]


def test_the_keys_that_could_be_logged_are_listed():
    assert list(numbers_in(EPISODE[1])) == ["lost", "costs.holding", "a.b", "max:x"]
    arrays = {"one": np.ones(1), "two": np.ones(2), "word": np.array(["a"])}
    assert list(numbers_in(arrays)) == ["one"]
