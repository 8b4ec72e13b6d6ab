"""`dm_control:DOMAIN-TASK`: the DeepMind Control Suite, from states or from pixels."""

import collections
import importlib.util
import inspect
import math
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from common.base.errors import UsageError, suggest
from common.environments import adapters
from common.environments.families import Family, mujoco
from common.environments.metadata import EPISODE_STEPS, FRAMES_PER_STEP, STACK
from common.spaces import Stack

_VIDEO_SIDE = 240


def resolve(name: str) -> str:
    """Also takes `_`, `/` or `.` between the two. It imports nothing: see `_load`."""
    spec: Any = importlib.util.find_spec("dm_control")
    domains = [path.stem for path in Path(spec.origin).with_name("suite").glob("*.xml")]
    plain = name.casefold().translate(str.maketrans("-/.", "___"))
    fits = [domain for domain in domains if plain.startswith(f"{domain.casefold()}_")]
    if not fits:
        raise UsageError(f"Unknown dm_control domain in {name[:100]!r}. {suggest(name, domains)}")
    domain = max(fits, key=len)
    return f"{domain}-{plain[len(domain) + 1 :]}"


def _load(name: str, kwargs: Mapping[str, Any], *, rendered: bool) -> Any:
    # The first import fixes the renderer, and fails if that one does not work here.
    if rendered:
        mujoco.pick_renderer()
    else:
        os.environ.setdefault("MUJOCO_GL", "off")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from dm_control import suite
    mujoco.log_warnings()  # That import has put in a handler of its own.
    known = [f"{domain}-{task}" for domain, task in suite.ALL_TASKS]
    if name not in known:
        raise UsageError(f"Unknown dm_control task {name[:100]!r}. {suggest(name, known)}")
    return suite.load(*name.split("-"), task_kwargs=kwargs)


class Task(adapters.FromTimeSteps):
    """With `pixels`, it observes the last `frame_stack` frames as `[size, size, 3 * stack]`."""

    def __init__(
        self,
        name: str,
        rendered: bool,
        pixels: bool = False,
        action_repeat: int = 1,
        frame_stack: int = 3,
        size: int = 84,
        camera_id: int = 0,
        plain_rendering: bool = False,
        **task_kwargs: Any,
    ) -> None:
        if not all(isinstance(n, int) and n >= 1 for n in (action_repeat, frame_stack, size)):
            raise ValueError("action_repeat, frame_stack and size must be whole numbers above 0")
        super().__init__(_load(name, task_kwargs, rendered=rendered or pixels))
        self._repeat, self._size, self._camera = action_repeat, size, camera_id
        self._frames: collections.deque | None = None
        self.metadata["render_fps"] = 1 / (self.env.control_timestep() * action_repeat)
        if math.isfinite(limit := self.env._step_limit):  # dm_control offers no public name.
            self.metadata[EPISODE_STEPS] = math.ceil(limit / action_repeat)
        if plain_rendering:  # Without a GPU, these two take nearly all of a frame's time.
            quality = self.env.physics.model.vis.quality
            quality.shadowsize = quality.offsamples = 0
        if pixels:
            self.metadata[STACK] = Stack(2, frame_stack)
            self.metadata[FRAMES_PER_STEP] = action_repeat
            self._frames = collections.deque(maxlen=frame_stack)
            self.observation_space = spaces.Box(0, 255, (size, size, 3 * frame_stack), np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        if seed is not None:
            self.env.task.random.seed(seed)
        observation, info = super().reset()
        return self._observe(observation, first=True), info

    def step(self, action: Any) -> Any:
        total = 0.0
        for _ in range(self._repeat):
            observation, reward, terminated, truncated, info = super().step(action)
            total += reward
            if terminated or truncated:
                break
        return self._observe(observation, first=False), total, terminated, truncated, info

    def render(self) -> np.ndarray:
        return self.env.physics.render(_VIDEO_SIDE, _VIDEO_SIDE, self._camera)

    def _observe(self, state: Any, *, first: bool) -> Any:
        if self._frames is None:
            return state
        frame = self.env.physics.render(self._size, self._size, self._camera)
        self._frames.extend([frame] * (self._frames.maxlen or 1) if first else [frame])
        return np.concatenate(self._frames, axis=2)


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> Task:
    return Task(name, rendered, **kwargs)


def preprocessing(kwargs: Mapping[str, Any]) -> list[str]:
    bound = inspect.signature(Task).bind("", False, **kwargs)
    bound.apply_defaults()
    steps = ["Apply each action {action_repeat} times."] * (bound.arguments["action_repeat"] > 1)
    if bound.arguments["pixels"]:
        steps.append(
            "Render camera {camera_id} at {size} x {size}, and join the last {frame_stack} frames "
            "along the channels, oldest first. At an episode's start, repeat its first frame."
        )
    if bound.arguments["pixels"] and bound.arguments["plain_rendering"]:
        steps.append("Render with the model's vis.quality.shadowsize and offsamples at 0.")
    return [step.format(**bound.arguments) for step in steps]


FAMILY = Family(
    resolve, make, "dm-control", ("dm_control",), preprocessing=preprocessing, terminates=False
)
