import datetime
import pathlib
import random

import numpy as np
import pytest

from chorus import arguments
from common.assembly import layers
from common.base.errors import UsageError
from common.config import reading, toml_text
from common.portable import tags

LEAVES = [
    *(None, "none", "", 'a"b\n\\', True, 0, 2**70, 1.0, float("inf"), float("nan"), 1e-300),
    *(np.float32(0.1), np.bool_(True), np.int8(-3), np.float64(2), np.array(5), np.zeros((0, 2))),
    *(np.arange(6, dtype=np.uint8).reshape(2, 3), datetime.date(2020, 1, 2), (), {}, []),
]
KEYS = ["a", "b.c", "", "1", 1, 2.5, None, (1, 2), tags.NONE, tags.TUPLE, "z"]


def any_value(draw, depth=0):
    kind = draw.choice([None, list, tuple, dict, dict] if depth < 3 else [None])
    if kind is None:
        return draw.choice(LEAVES)
    parts = [any_value(draw, depth + 1) for _ in range(draw.randrange(1, 4))]
    return dict(zip(draw.sample(KEYS, 3), parts, strict=False)) if kind is dict else kind(parts)


def stored(settings):
    parsed = arguments.read_settings(settings)
    data = layers.gather(env="CartPole-v1", algorithm="dqn", assignments=parsed.assignments)
    text = reading.from_data(data).to_toml()
    return reading.from_data(toml_text.parse(text, "It")), parsed.objects


def test_any_value_arrives_with_its_types_and_its_order_through_a_stored_config():
    for seed in range(300):
        value = any_value(random.Random(seed))
        config, objects = stored({"env.kwargs.x": value})
        arrived = tags.decode(config.env.kwargs["x"], objects.get)
        assert repr(arrived) == repr(value), seed
        assert type(arrived) is type(value)


@pytest.mark.parametrize(
    "settings",
    [
        {"env.kwargs.a": None, "env.kwargs.b": (1,)},
        {"env.kwargs": {"a": None, "b": (1,)}},
        {"env": {"kwargs": {"a": None, "b": (1,)}}},
    ],
)
def test_each_spelling_of_kwargs_keeps_the_values(settings):
    config, objects = stored(settings)
    assert tags.decode(config.env.kwargs, str) == {"a": None, "b": (1,)} and not objects


@pytest.mark.parametrize(
    "value",
    [
        pathlib.Path("a"),
        {1, 2},
        [len],
        np.float32,
        np.zeros(10**6),
        b"x",
        "a\r\nb",
        list(range(10**5)),
    ],
)
def test_what_is_no_data_or_is_large_goes_as_an_object(value):
    config, objects = stored({"env.kwargs.x": value})
    assert tags.decode(config.env.kwargs["x"], objects.get) is value


def test_a_setting_reaches_into_a_dict_with_other_keys_and_replaces_a_tuple():
    base = {"d": tags.encode({1: 2, "a": 3}), "t": tags.encode((1,))}
    merged = toml_text.merge(base, {"d": {"a": 4, "b": 5}, "t": {"c": 6}})
    assert tags.decode(merged, str) == {"d": {1: 2, "a": 4, "b": 5}, "t": {"c": 6}}


@pytest.mark.parametrize(
    "text",
    ['"chorus.tuple" = 1', '"chorus.dict" = [1]', '"chorus.numpy" = {dtype = "O", values = [1]}'],
)
def test_a_malformed_tag_is_refused(text):
    with pytest.raises(UsageError, match="cannot be read"):
        reading.read_env(layers.gather(env="CartPole-v1", assignments=[f"env.kwargs.x={{{text}}}"]))
