"""An environment that lives in a worker of another Python, as a Gymnasium one here."""

import contextlib
import copy
import functools
import time
import types
from collections.abc import Mapping
from typing import Any

import gymnasium

from common.base import seeds
from common.environments import adapters
from common.portable import generators, layers
from common.process import interpreter
from common.process.worker import Died, Reply

_SEED_LABEL = "bare worker"  # With other words, a stored run's seeds would give other episodes.


class RemoteEnv(gymnasium.Env):
    def __init__(self, name: str, kwargs: Mapping[str, Any], rendered: bool) -> None:
        """`kwargs` are as the config has them: the worker decodes them with its own NumPy."""
        self.worker = worker = interpreter.worker()
        seed = generators.last_seed()
        if seed is not None:
            seed = seeds.derive(seed, _SEED_LABEL, interpreter.worker_number())
        description = worker.call("make", name, dict(kwargs), rendered, seed)
        self._root = self._number = description.pop("number")
        self._ahead: tuple[str, Reply] | None = None
        self.observation_space, self.action_space = map(
            adapters.space_from, description.pop("spaces")
        )
        self.facts = layers.Facts(*description.pop("facts"))
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": description.pop("render_fps")}
        self.spec: Any = types.SimpleNamespace(**description)
        if self.facts.has_mask_method:
            self.action_masks = lambda: worker.call("ask", self._root, "action_masks")
        if self.facts.has_on_metrics:
            self.on_metrics = functools.partial(worker.call, "ask", self._root, "on_metrics")

    def view(self, kind: str, *arguments: Any) -> "RemoteEnv":
        """The same environment through a wrapper, which has to be in the worker with it."""
        other = copy.copy(self)
        other._number = self.worker.call("view", self._number, kind, self._root, *arguments)
        return other

    @property
    def unwrapped(self) -> "RemoteEnv":
        return self.view("unwrapped")

    def expect(self, method: str, argument: Any) -> None:
        """Announces the next `step` or unseeded `reset`, so that a batch's go in one message."""
        self._ahead = method, self.worker.submit(method, self._number, argument)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self._ahead = None
        return self._call("reset", seed)

    def step(self, action: Any) -> Any:
        return self._call("step", action)

    def opponent_action(self) -> Any:
        return self.worker.call("ask", self._number, "opponent_action")

    def habits(self) -> list[str]:
        return self.worker.call("habits", self._root)

    def render(self) -> Any:
        return self.worker.call("render", self._number)

    def close(self) -> None:
        with contextlib.suppress(Died):
            self.worker.call("close", self._root)

    def _call(self, method: str, argument: Any) -> Any:
        ahead, self._ahead = self._ahead, None
        if ahead is not None and ahead[0] == method:
            return self.worker.result(ahead[1])
        return self.worker.call(method, self._number, argument)


class RemoteVector:
    """A `vectors.Vector` in the worker."""

    def __init__(self, name: str, kwargs: Mapping[str, Any], size: int, seed: int) -> None:
        self._worker = worker = interpreter.worker()
        description = worker.call("make_vector", name, dict(kwargs), size, seed)
        self._number, self.size = description["number"], description["size"]
        self.spaces = tuple(map(adapters.space_from, description["spaces"]))
        self.reset = functools.partial(worker.call, "reset", self._number, None)
        self.step = functools.partial(worker.call, "step", self._number)
        inform = functools.partial(worker.call, "ask", self._number, "on_metrics")
        self.on_metrics = inform if description["has_on_metrics"] else None

    def close(self) -> None:
        with contextlib.suppress(Died):
            self._worker.call("close", self._number)


def timed_step(env: Any, action: Any) -> tuple[Any, float]:
    """A step, and its seconds. The trip to a worker is left out: a batch's steps share one."""
    began = time.perf_counter()
    result = env.step(action)
    seconds = time.perf_counter() - began
    return result, env.worker.last_seconds if isinstance(env, RemoteEnv) else seconds


def within(env: Any) -> RemoteEnv | None:
    return next((each for each in layers.of(env) if isinstance(each, RemoteEnv)), None)
