"""Each export sees a small change in a large value."""

import numpy as np
import pytest
import tensorflow as tf

import chorus
from common.models.policies import Situation
from common.wire.weights import Weights
from launch.results import exported, onnx_check
from launch.results.stored_run import Chosen
from tests.support import experiments, varied_envs

NOW = 1_700_000_000


@pytest.mark.parametrize("types", ["dtype = 'float64'", "dtype = 'int64'", "declared = 'float32'"])
def test_every_export_acts_on_a_unix_time_as_the_policy_does_without_the_offset(tmp_path, types):
    seen = np.random.default_rng(0).integers(1, 60, (200, varied_envs.SIZE)).astype(float)

    def fitted(kwargs, rows):
        chosen = experiments.resolved("Varied-v0", "dqn", f"env.kwargs={{mask = 'no', {kwargs}}}")
        policies = chosen.make_policies()
        policies.normalizer.update(rows)
        weights = Weights([each.numpy() for each in policies.variables], 0)
        return chosen, weights, policies.greedy(Situation(rows, None)).action.numpy()

    *_, expected = fitted("offset = 0", seen)
    assert len(set(expected)) > 1, "a constant action would show nothing"
    chosen, weights, _ = fitted(f"offset = {NOW}, {types}", seen + NOW)
    out = tmp_path / "out"
    described = exported.write(chosen, Chosen("latest", weights), out, tflite=True, onnx=True)
    inputs = {"observation": (seen + NOW).astype(described.inputs["observation"]["dtype"])}
    lite = tf.lite.Interpreter(str(out / exported.TFLITE)).get_signature_runner()
    session = onnx_check._session((out / exported.ONNX).read_bytes())
    np.testing.assert_equal(chorus.load_policy(out).batch(seen + NOW), expected)
    np.testing.assert_equal(lite(**inputs)["action"], expected)
    np.testing.assert_equal(session.run(["action"], inputs)[0], expected)
