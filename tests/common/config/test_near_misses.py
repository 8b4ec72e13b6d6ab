"""Arguments for an environment that would arrive as something else than was meant."""

import pickle

import pytest

from common.assembly import layers, resuming
from common.base.errors import UsageError
from common.config import reading, toml_text
from launch.commands import sweep
from launch.sweeps import plan

NEAR_MISSES = [
    *("FALSE", "TRUE", "fAlse", "no", "Off", "yes", "false,", "False;"),
    *("None", "none", "NONE", "null", "NULL", "nil", "undefined"),
    *(".5", "-.5", "5.", "1.e3", "007", "1__0", "0,5", "1,000", "1 000", "64, 64", "\u22123"),
    *("1/3", "2**10", "10%", "NaN", "Inf", "-Infinity", "np.inf", "math.pi"),
    *("(1, 2)", "(1,)", "()", "('a', None)", "np.array([1])", "float('inf')", "range(3)"),
    *("[1, 2", "1, 2]", "[True]", "[a, b]", "[.5]", "{a = 1", "{'a': 1}", "{a=None}"),
    *('"abc', '"C:\\data"', "\u201cabc\u201d", ""),
    *("{chorus.none = true}", '[{chorus.env = "CHORUS_ENV_A"}]', "{chorus.env=CHORUS_ENV_A}"),
]
TEXTS = ["rgb_array", "4x4", "1.2.3", "10.0.0.1", "2020/01/02", "a/b.csv", "nothing", "y", "f(x)"]


def read(*assignments):
    return layers.read(env="CartPole-v1", algorithm="dqn", assignments=assignments)


@pytest.mark.parametrize("key", ["env.kwargs.x", "eval.env_kwargs.x", "env.kwargs.x.inner"])
def test_a_new_run_refuses_each_and_names_the_key(key):
    for text in NEAR_MISSES:
        with pytest.raises(UsageError, match=f"{key}( looks like|, put chorus)"):
            reading.from_data(read(f"{key}={text}").data)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((each, each) for each in TEXTS),
        *[('"FALSE"', "FALSE"), ("'None'", "None"), ('""', ""), ('["no"]', ["no"])],
        *[("False", False), ("true", True), ("1e3", 1000.0), ("1E-3", 0.001), ("-inf", -1e999)],
    ],
)
def test_plain_words_quoted_text_and_toml_arrive_as_written(text, value):
    arrived = reading.from_data(read(f"env.kwargs.x={text}").data).env.kwargs["x"]
    assert (arrived, type(arrived)) == (value, type(value))


@pytest.mark.parametrize("text", ["FALSE", "None", "(1, 2)", ""])
def test_a_stored_run_resumes_with_the_command_that_began_it(text):
    keys = ("env.kwargs.x", "eval.env_kwargs.y")
    stored = reading.from_data(read(*(f"{key}='{text}'" for key in keys)).data)
    again = pickle.loads(pickle.dumps(read(*(f"{key}={text}" for key in keys))))
    resumed = reading.from_data(resuming.over_stored(again, stored))
    assert resumed == stored and type(resumed.env.kwargs["x"]) is str
    with pytest.raises(UsageError, match="looks like a boolean"):
        reading.from_data(resuming.over_stored(read("eval.env_kwargs.y=TRUE"), stored))


def test_a_grid_is_refused_before_any_run_starts(tmp_path):
    flags = ["--env=CartPole-v1", "--grid=env.kwargs.sutton_barto_reward=FALSE,TRUE"]
    with pytest.raises(UsageError, match="looks like a boolean"):
        plan.make(tmp_path / "out", sweep.parse([*flags, "--root_dir=out"]))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("section", "fix"), [("env.kwargs", "chorus.none"), ("stop", '"none" in')])
def test_a_file_is_told_how_none_is_written_where_it_stands(section, fix):
    with pytest.raises(UsageError, match=fix):
        toml_text.parse(f"[env.kwargs.a]\n[{section}]\nx = None\n", "file")
