"""For generated spaces: environment, to replay, to the train step, to the exported policy."""

import itertools

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces as gym

import chorus
from actor.policy import BatchPolicy
from common import flows, spaces
from common.algorithms import catalogue
from common.config import reading
from common.environments import factory
from common.flows.parts.sequence_writer import SequenceWriter
from common.spaces import Box
from common.specs import actions
from common.specs.rows import Row
from common.specs.step_types import LAST
from common.wire import tables
from launch.results import exported
from launch.results.stored_run import Chosen
from learner.publishing.saved_models import SavedModels
from learner.training.trainer import Trainer
from tests.support import experiments

DTYPES = [
    "bool",
    "uint8",
    "uint16",
    "uint64",
    "int8",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
]
SHAPES = [(), (1,), (3,), (2, 3), (2, 1, 2, 1, 2), (9, 8), (9, 8, 3), (2, 9, 8), (2, 8, 8, 3)]
KEYS = ["a", "B", "b", "x y", "x_y", "0", "é/ü", "observation"]


def pick(random, options):
    return options[random.integers(len(options))]


def box(random, dtypes=DTYPES, shapes=SHAPES):
    dtype, shape = np.dtype(pick(random, dtypes)), pick(random, shapes)
    if dtype.kind == "b":
        return gym.Box(0, 1, shape, dtype.type)
    low = np.asarray(random.uniform(0 if dtype.kind == "u" else -60, 60, shape)).astype(dtype)
    return gym.Box(
        low, np.asarray(low + random.uniform(1, 60, shape)).astype(dtype), shape, dtype.type
    )


def choices(random):
    shape = pick(random, SHAPES[1:4])
    return pick(
        random,
        [
            gym.Discrete(random.integers(1, 6), start=random.integers(-3, 4)),
            gym.MultiDiscrete(random.integers(1, 5, shape), start=random.integers(-3, 4, shape)),
            gym.MultiBinary(shape),
        ],
    )


def observation_space(random, depth=0):
    kind = random.integers(5 if depth < 2 else 3)
    if kind < 3:
        return box(random) if kind else choices(random)
    parts = [observation_space(random, depth + 1) for _ in range(random.integers(1, 4))]
    keys = map(str, random.permutation(KEYS))
    return gym.Tuple(parts) if kind == 3 else gym.Dict(list(zip(keys, parts, strict=False)))


class Generated(gymnasium.Env):
    """Its reward is the number of the observation that it returns, and all are kept."""

    def __init__(self, number, journal):
        random = np.random.default_rng(number)
        self.observation_space = observation_space(random)
        self.action_space = choices(random) if number % 3 else box(random, DTYPES[1:], SHAPES[:4])
        self.observation_space.seed(number)
        self._masked, self._journal, self._random = number % 3 == 2, journal, random

    def _observe(self):
        observation, info = self.observation_space.sample(), {}
        if self._masked:
            self._counts = np.ravel(
                getattr(self.action_space, "nvec", getattr(self.action_space, "n", 0))
            )
            if isinstance(self.action_space, gym.MultiBinary):
                self._counts = [2] * int(np.prod(self.action_space.shape))
            self._mask = tuple(
                np.int8(np.arange(n) == self._random.integers(n)) for n in self._counts
            )
            info = {"action_mask": self._mask}
        self._journal.append((observation, info))
        return observation, info

    def reset(self, *, seed=None, options=None):
        return self._observe()

    def check(self, action):
        assert self.action_space.contains(action)
        if self._masked:
            picks = np.ravel(action - getattr(self.action_space, "start", 0))
            assert all(flags[each] for flags, each in zip(self._mask, picks, strict=True))

    def step(self, action):
        self.check(action)
        observation, info = self._observe()
        return observation, len(self._journal) - 1, self._random.random() < 0.2, False, info


def as_returned(chosen, stored):
    """A row's observation in the environment's terms, leaf by leaf."""
    own = zip(spaces.leaves(chosen.spaces.observation), stored, strict=True)
    values = [v if isinstance(s, Box) else v + np.reshape(s.starts, s.shape) for (_, s), v in own]
    return values[chosen.spaces.mask_in_info :]


def first_with(kind, *, masked=False):
    """The number of an environment with nested observations, and such actions."""
    for number in itertools.count(18):
        env = Generated(number, [])
        nested = isinstance(env.observation_space, gym.Dict | gym.Tuple)
        if nested and isinstance(env.action_space, kind) and env._masked == masked:
            return number


CASES = [(number, None, 0) for number in range(18)] + [
    (first_with(gym.Box), "td3", 0),
    (first_with(gym.Box), "ddpg", 0),
    (first_with(gym.Box), "actor_critic", 0),
    (first_with(gym.MultiDiscrete, masked=True), "actor_critic", 4),
    (first_with(gym.Discrete, masked=True), "dqn", 4),
    (first_with(gym.Discrete, masked=True), "bootstrapped_dqn", 0),
    (first_with(gym.Discrete, masked=True), "isl", 0),
    (first_with(gym.MultiDiscrete, masked=True), "awr", 0),
    (first_with(gym.Discrete, masked=True), "bcq", 0),
    (first_with(gym.Box), "bcq", 0),
    (first_with(gym.Box), "fisher_brc", 0),
]


@pytest.mark.slow
@pytest.mark.parametrize(("number", "name", "lstm_size"), CASES)
def test_the_round_trip(tmp_path, caplog, number, name, lstm_size):
    journal = []
    chorus.register_environment("Generated-v0", lambda: Generated(number, journal))
    small = ["actor.num_envs=2", "algorithm.batch_size=4", "algorithm.hidden_sizes=[8]"]
    small += ["learner.xla=false", f"algorithm.normalize_observations={number % 2 == 0}"]
    default = catalogue.default_name(
        experiments.make("Generated-v0", "random").spaces, offline=False
    )
    name = name or ("ppo" if number % 4 == 0 else default)
    small += [f"algorithm.lstm_size={lstm_size}"] * bool(lstm_size)
    if on_policy := reading.algorithm_in({"name": name}).settings.on_policy:
        small += ["algorithm.rollout_steps=6", "algorithm.epochs=1"]
        small += ["algorithm.batch_size=2"] * (name == "actor_critic")
    else:
        small += ["algorithm={burn_in = 1, unroll_steps = 2}"] * bool(lstm_size)
        small += ["learner.updates_per_call=1", "replay.min_size=1", "replay.samples_per_insert=0"]
    chosen = experiments.make("Generated-v0", name, *small)
    policy, trainer = BatchPolicy(chosen, "collect", 2, 0), Trainer(chosen)
    policy.load(trainer.weights())

    envs = factory.make_batch(chosen.config.env, chosen.spaces, 2, 0)
    with experiments.serving(chosen, tmp_path) as connection:
        writer, step = SequenceWriter(connection.client, chosen), envs.reset()
        for _ in range(7):
            action, info = policy.with_info(step.observation, step.step_type)
            info |= {tables.WEIGHTS_STEP: np.zeros(2, np.int64)} if on_policy else {}
            writer.append(Row.between(step, action, step := envs.step(action), info))
        assert writer.flush(30)
        items = connection.sample(tables.EXPERIENCE, chosen.config.items_per_call)
    assert "failed" not in caplog.text
    for item in items:
        rows = tf.nest.pack_sequence_as(flows.of(chosen).row_spec(), item)
        for t, column in zip(*np.nonzero(rows.step_type[:-1] != LAST), strict=True):
            seen = [leaf[t + 1, column] for leaf in tf.nest.flatten(rows.observation)]
            returned = spaces.flatten(journal[int(rows.reward[t, column])][0])
            np.testing.assert_equal(as_returned(chosen, seen), returned)

    trainer.train([tf.constant(np.stack(column)) for column in zip(*items, strict=True)], 1)
    if number % 3 == 1 or number >= 18:
        SavedModels(chosen).write_model("policy", tmp_path / "published")
    greedy = BatchPolicy(chosen, "evaluation", 1, 0)
    greedy.load(trainer.weights())
    exported.write(chosen, Chosen("latest", trainer.weights()), tmp_path / "export", tflite=False)
    shipped, env = chorus.load_policy(tmp_path / "export"), Generated(number, journal)
    single = factory.Batch(lambda _: env, chosen.spaces, 1, 0)
    for _ in range(5):
        stored = single.reset().observation
        expected = actions.for_environment(chosen.spaces.action, greedy(stored))[0]
        action = shipped(journal[-1][0], journal[-1][1].get("action_mask"))
        env.check(action)
        np.testing.assert_allclose(action, expected, rtol=1e-3, atol=1e-4)
        env.check(
            actions.one_by_one(
                chosen.spaces.action, actions.sample(chosen.spaces, stored, 1, env._random)
            )[0]
        )
