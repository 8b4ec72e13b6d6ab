import json
import runpy
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import tensorflow as tf

from chorus import registering
from common.base import registry
from common.base.errors import ChorusError
from common.wire.weights import Weights
from launch.results import exported, onnx_check, onnx_model, serving
from launch.results.stored_run import Chosen
from tests.support import experiments, other_packages, space_envs
from tests.support.processes import ROOT

# Acts three times, on fewer rows each time, and carries any state along.
WITHOUT_TENSORFLOW = """
import importlib.util, json, numpy as np, onnxruntime
assert importlib.util.find_spec("tensorflow") is None
session = onnxruntime.InferenceSession("out/policy.onnx")
inputs, actions = dict(np.load("inputs.npz")), []
for rows in (40, 7, 1):
    inputs = {name: value[:rows] for name, value in inputs.items()}
    actions.append(session.run(["action"], inputs)[0])
    if "state" in inputs:
        inputs["state"] = session.run(["next_state"], inputs)[0]
np.save("actions.npy", np.concatenate(actions))
"""


class LateMask(space_envs.Cue):
    """Its mask is in `info` only from the first step on, which makes it optional."""

    def reset(self, *, seed=None, options=None):
        self._mask = None
        first = super().reset(seed=seed)
        self._mask, self._allowed = "info", np.ones(3, bool)
        return first


def untrained(algorithm, *assignments, env="Cue-v0", seed=0, **kwargs):
    """With weights large enough for the action to depend on the observation."""
    own = [f"env.kwargs.{key}={value}" for key, value in kwargs.items()]
    own += ["algorithm.hidden_sizes=[16]"] * (algorithm != "random")
    chosen = experiments.make(env, algorithm, *own, *assignments, stepped=env != "Cue-v0")
    random, values = np.random.default_rng(seed), []
    for variable in chosen.make_policies().variables:
        value = random.normal(0, 0.5, variable.shape)
        value = value**2 + 0.5 if "variance" in variable.name else value
        values.append(np.asarray(value, variable.dtype.as_numpy_dtype))
    return chosen, Chosen("latest", Weights(values, 0))


def export(made, folder):
    exported.write(*made, folder / "out", tflite=False, onnx=True)
    return json.loads((folder / "out" / "policy.json").read_text())


def assert_same_actions(folder, inputs, signature="serving_default"):
    np.savez(folder / "inputs.npz", **inputs)
    command = [other_packages.python(), "-I", "-c", WITHOUT_TENSORFLOW]
    subprocess.run(command, cwd=folder, env={"ORT_DISABLE_TELEMETRY": "1"}, check=True)
    model, actions = tf.saved_model.load(str(folder / "out")), []
    for rows in (40, 7, 1):
        inputs = {name: tf.constant(value[:rows]) for name, value in inputs.items()}
        outputs = model.signatures[signature](**inputs)
        actions.append(outputs.pop("action").numpy())
        inputs |= outputs
    expected, found = np.concatenate(actions), np.load(folder / "actions.npy")
    assert len(np.unique(expected, axis=0)) > 1, "a constant action would show nothing"
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("algorithm", "settings", "kwargs"),
    [
        ("c51", ["algorithm.normalize_observations=true"], {"sees": "dict", "mask": "info"}),
        ("bootstrapped_dqn", [], {"sees": "tuple", "mask": "observation"}),
        ("ppo", [], {"sees": "channels_last", "does": "multi_binary"}),
        ("sac", [], {"sees": "vast", "does": "box"}),
        ("actor_critic", ["algorithm.lstm_size=8"], {"does": "multi_discrete"}),
        ("dqn", ["algorithm.recipe=normalized"], {"sees": "channels_last", "mask": "info"}),
        ("dqn", ["algorithm.recipe=quantile"], {"env": "ALE/Pong-v5"}),
        ("ppo", ["algorithm.convolutions=board"], {"env": "pettingzoo:classic/connect_four-v3"}),
    ],
    ids=["nested", "masked", "image", "box", "recurrent", "normalized", "quantile", "board"],
)
def test_onnxruntime_acts_as_the_saved_model_does(tmp_path, algorithm, settings, kwargs):
    made = untrained(algorithm, *settings, **kwargs)
    described = export(made, tmp_path)
    state_size = described["inputs"].get("state", {"shape": [0]})["shape"][-1]
    inputs = onnx_check.random_inputs(made[0].spaces, state_size, 40)
    assert described["onnx"]["inputs"] == list(inputs)
    assert described["onnx"]["outputs"].get("state") == ("next_state" if state_size else None)
    assert_same_actions(tmp_path, inputs)


def test_a_registered_tf_agents_agent_converts(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "algorithms", dict(registry.algorithms))
    monkeypatch.setattr(registering, "calls", {})
    runpy.run_path(str(ROOT / "examples" / "my_agent.py"))
    made = untrained("stock_sac", env="Pendulum-v1")
    export(made, tmp_path)
    assert_same_actions(tmp_path, onnx_check.random_inputs(made[0].spaces, 0, 40))


def test_an_optional_mask_is_obeyed_and_may_be_left_out(tmp_path, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("LateMask-v0", LateMask)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    made = untrained("dqn", env=spec.id, sees="vast")
    names = export(made, tmp_path)["onnx"]
    assert (names["inputs"], names["optional_inputs"]) == (["observation"], ["action_mask"])
    inputs = onnx_check.random_inputs(made[0].spaces, 0, 40)
    assert_same_actions(tmp_path, inputs)
    assert_same_actions(tmp_path, inputs, "masked")
    assert_same_actions(tmp_path, {"observation": inputs["observation"]}, "unmasked")


@pytest.mark.parametrize(
    ("algorithm", "settings", "cause"),
    [("random", [], "a random policy"), ("dqn", ["algorithm.network=odd"], "convert Digamma")],
)
def test_what_cannot_be_converted_is_named_and_nothing_is_written(
    tmp_path, monkeypatch, algorithm, settings, cause
):
    layer = tf.keras.layers.Lambda(lambda x: tf.math.digamma(tf.cast(x, tf.float32) + 1))
    monkeypatch.setitem(registry.networks, "odd", lambda _: layer)
    with pytest.raises(ChorusError, match=f"{cause}.*Leave out --onnx"):
        export(untrained(algorithm, *settings, sees="multi_binary"), tmp_path / "new")
    assert not list(tmp_path.iterdir())


def test_a_conversion_that_acts_differently_is_refused(monkeypatch):
    (chosen, one), (_, other) = (untrained("sac", does="box", seed=seed) for seed in (0, 1))
    wrong = onnx_model._translate(serving.build(chosen, other.weights), chosen.spaces)
    monkeypatch.setattr(onnx_model, "_translate", lambda *_: wrong)
    with pytest.raises(ChorusError, match="its action would differ from TensorFlow's"):
        onnx_model.convert(serving.build(chosen, one.weights), chosen.spaces)


def test_without_the_extra_the_flag_says_what_to_install(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    refused(
        ["export", "--root_dir=run", "--output=out", "--onnx"],
        "pip install -c requirements.lock -e '.[onnx]'",
    )
