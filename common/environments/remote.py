"""An environment that lives in a bare worker, as a Gymnasium one here."""

import contextlib
import copy
import types
from collections.abc import Mapping
from typing import Any

import gymnasium

from common.bare import generators, layers
from common.base import seeds
from common.environments import adapters
from common.process import interpreter


class RemoteEnv(gymnasium.Env):
    def __init__(self, name: str, kwargs: Mapping[str, Any], rendered: bool) -> None:
        """`kwargs` are as the config has them: the worker decodes them with its own NumPy."""
        self._worker = worker = interpreter.worker()
        seed = generators.last_seed()
        seed = None if seed is None else seeds.derive(seed, "bare worker", worker.number)
        made = worker.call("make", name, dict(kwargs), rendered, seed)
        self._root = self._number = made.pop("number")
        self._ahead: tuple[str, list[bytes]] | None = None
        self.observation_space, self.action_space = map(adapters.space_from, made.pop("spaces"))
        self.facts = layers.Facts(*made.pop("facts"))
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": made.pop("render_fps")}
        self.spec: Any = types.SimpleNamespace(**made)
        if self.facts.has_mask_method:
            self.action_masks = lambda: worker.call("action_masks", self._root)

    def view(self, kind: str) -> "RemoteEnv":
        """The same environment through a wrapper, which has to be in the worker with it."""
        other = copy.copy(self)
        other._number = self._worker.call("view", self._number, kind, self._root)
        return other

    @property
    def unwrapped(self) -> "RemoteEnv":
        return self.view("unwrapped")

    def expect(self, method: str, argument: Any) -> None:
        """Announces the next `step` or unseeded `reset`, so that a batch's go in one message."""
        self._ahead = method, self._worker.submit(method, self._number, argument)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self._ahead = None
        return self._call("reset", seed)

    def step(self, action: Any) -> Any:
        return self._call("step", action)

    def render(self) -> Any:
        return self._worker.call("render", self._number)

    def close(self) -> None:
        with contextlib.suppress(interpreter.Died):
            self._worker.call("close", self._root)

    def _call(self, method: str, argument: Any) -> Any:
        ahead, self._ahead = self._ahead, None
        if ahead is not None and ahead[0] == method:
            return self._worker.result(ahead[1])
        return self._worker.call(method, self._number, argument)


def within(env: Any) -> RemoteEnv | None:
    return next((each for each in layers.of(env) if isinstance(each, RemoteEnv)), None)
