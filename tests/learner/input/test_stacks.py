"""From the environment through a real server to the batch: each stack, byte for byte."""

import gymnasium
import numpy as np
import pytest
import tensorflow as tf

from common import flows
from common.assembly import layers, resolving, resuming
from common.environments import factory
from common.environments.metadata import STACK
from common.flows.parts.sequence_writer import SequenceWriter
from common.spaces import Stack
from common.specs.rows import Row
from common.specs.step_types import LAST
from learner.training import fused
from replay_server.checkpoints import ReplayCheckpoints
from tests.support import archives, experiments
from tests.support.experiments import rows_of


class Noise(gymnasium.Env):
    """Episodes of a few random frames, some of which fail, even at their first step."""

    observation_space = gymnasium.spaces.Box(0, 255, (8, 8, 2), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, fault_rate=0.0):
        self._fault_rate = fault_rate

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.integers(256, size=(8, 8, 2), dtype=np.uint8), {}

    def step(self, action):
        if self.np_random_seed and self.np_random.random() < self._fault_rate:  # Not in the probe.
            raise RuntimeError("A fault.")
        return self.reset()[0], 0.0, *(self.np_random.random(2) < 0.1), {}


class Channels(Noise):
    """Stacks along its last axis, as dm_control's pixels do."""

    observation_space = gymnasium.spaces.Box(0, 255, (8, 8, 6), np.uint8)

    def __init__(self, fault_rate=0.0):
        self._inner = gymnasium.wrappers.FrameStackObservation(Noise(fault_rate), 3)
        self.metadata = {STACK: Stack(2, 3)}

    def reset(self, *, seed=None, options=None):
        return np.concatenate(self._inner.reset(seed=seed)[0], 2), {}

    def step(self, action):
        stack, *rest = self._inner.step(action)
        return np.concatenate(stack, 2), *rest


def stacked(fault_rate=0.0, padding="reset"):
    return gymnasium.wrappers.FrameStackObservation(Noise(fault_rate), 4, padding_type=padding)


gymnasium.register("Stacked-v0", stacked)
gymnasium.register("Channels-v0", Channels)
gymnasium.register(
    "Inverted-v0", lambda: gymnasium.wrappers.TransformObservation(Channels(), np.flip, None)
)
gymnasium.register(
    "Bytes-v0",
    lambda: gymnasium.wrappers.FrameStackObservation(
        gymnasium.wrappers.FlattenObservation(Noise()), 4
    ),
)
LIVES = "env.kwargs={terminal_on_life_loss = true, screen_size = 42}"


@pytest.mark.parametrize(
    ("env", "kwargs", "steps", "n_step", "pack"),
    [
        ("Stacked-v0", "env.kwargs.fault_rate=0.15", 60, 1, 1),
        ("Stacked-v0", "env.kwargs.fault_rate=0.15", 60, 5, 2),
        ("Channels-v0", "env.kwargs.fault_rate=0.15", 60, 3, 2),
        ("BreakoutNoFrameskip-v4", LIVES, 150, 3, 2),
    ],
)
def test_the_learner_rebuilds_the_stacks_that_the_actor_saw(
    tmp_path, env, kwargs, steps, n_step, pack
):
    chosen = experiments.make(
        env,
        "dqn",
        kwargs,
        f"algorithm.n_step={n_step}",
        f"replay.sequences_per_item={pack}",
        "replay.frames_once=true",
        "actor.num_envs=2",
        "replay.samples_per_insert=0",
        "replay.min_size=1",
    )
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 2, 0)
    step, written = envs.reset(), []
    with experiments.serving(chosen, tmp_path) as connection:
        writer = SequenceWriter(connection.client, chosen)
        for index in range(steps):
            if index % 13 == 12:  # As after a broken stream, which may be at any point.
                assert writer.flush(30)
                writer = SequenceWriter(connection.client, chosen, writer.unwritten)
            row = Row.between(step, np.ones(2, np.int64), step := envs.step(np.ones(2, np.int64)))
            written.append(row._replace(reward=np.float32([2 * index, 2 * index + 1])))
            writer.append(written[-1])
        assert writer.flush(30)
        items = experiments.all_items(connection)
    seen = np.concatenate([row.observation for row in written])  # By the number in its reward.
    assert any((row.step_type == LAST).any() for row in written)
    assert any(((row.discount == 0) & (row.next_step_type != LAST)).any() for row in written) == (
        kwargs == LIVES
    )

    stack, row = chosen.stored_stack, flows.of(chosen).row_spec()
    assert row.observation.dtype == tf.uint8
    assert row.observation.shape.num_elements() * stack.count == seen[0].size
    parts = fused.Parts(None, None, chosen.config, row, stack, None, None)
    sequences = parts.sequences([tf.constant(np.stack(each)) for each in zip(*items, strict=True)])
    numbers = sequences.reward.numpy().astype(int)
    assert sorted(numbers[:, 0]) == list(range(2 * (steps - n_step)))
    np.testing.assert_array_equal(sequences.observation, seen[numbers])


@pytest.mark.parametrize(
    ("env", "assignments", "once"),
    [
        ("Stacked-v0", [], True),
        ("Stacked-v0", ["replay.prioritized=true", "replay.sequences_per_item=1"], True),
        ("Stacked-v0", ["replay.sequences_per_item=1"], False),
        ("Stacked-v0", ["env.kwargs.padding=zero"], False),
        ("Inverted-v0", [], False),
        ("Bytes-v0", [], False),
    ],
)
def test_frames_are_stored_once_only_where_the_stack_is_certain(env, assignments, once):
    chosen = resolving.resolve(layers.read(env=env, assignments=assignments), {}, 60)
    assert (chosen.stored_stack is not None) == chosen.config.replay.frames_once == once


def test_a_run_that_stored_whole_stacks_resumes_with_them():
    old = experiments.make("Channels-v0", "dqn", "replay.frames_once=false")
    resumed = resuming.resolve(layers.read(env="Channels-v0"), old, {}, 60)
    assert resumed.stored_stack is None and resumed.item_rows == old.item_rows


@pytest.mark.parametrize("stored_once", [False, True])
def test_restored_replay_keeps_its_layout_whatever_the_config_says(tmp_path, stored_once):
    for once in (stored_once, not stored_once):
        own = f"replay={{frames_once = {str(once).lower()}, samples_per_insert = 0, min_size = 1}}"
        (scratch := tmp_path / str(once)).mkdir()
        asked = experiments.make("Channels-v0", "dqn", "actor.num_envs=2", own)
        checkpoints = ReplayCheckpoints(tmp_path / "replay", scratch, asked)
        checkpoints.stage_newest()
        chosen = checkpoints.experiment
        with experiments.serving(chosen, tmp_path, checkpoints.checkpointer) as connection:
            checkpoints.clear_scratch()
            writer = SequenceWriter(connection.client, chosen)
            for row in rows_of(chosen, 8):
                writer.append(row)
            assert writer.flush(30) and checkpoints.save(connection.client, "abc")
            shapes = [item[1].shape for item in experiments.all_items(connection)]
    assert shapes == [(6, 2, 8, 8, 2) if stored_once else (4, 2, 8, 8, 6)] * 10


def test_a_stack_is_not_taken_on_trust_from_another_run_or_a_dataset(tmp_path):
    stacked, padded = (
        experiments.resolved("Stacked-v0", "dqn", f"env.kwargs.padding={how}")
        for how in ("reset", "zero")
    )
    assert stacked.config.replay.frames_once and not padded.config.replay.frames_once
    stated = layers.read(env="Stacked-v0", assignments=["env.kwargs.padding=zero"])
    assert resolving.resolve(stated, {}, 600, stacked.spaces).spaces.stack is None
    for name, source in {"stacked": stacked, "padded": padded}.items():
        archives.write(tmp_path / name, source.spaces, archives.noise(source.spaces, 1))
        own = [f"dataset.uri={tmp_path / name}", "dataset.prefill=true"]
        chosen = experiments.resolved("Stacked-v0", "dqn", *own)
        assert chosen.config.replay.frames_once == (name == "stacked")
