"""Films one episode, as a GIF or an MP4."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from common.base import extras
from common.base.errors import UsageError
from common.config.experiment import Experiment
from common.environments import factory, inspector
from common.environments.batch import Batch
from common.specs.step_types import MID
from common.storage import atomic

_MOST_GIF_FRAMES = 600  # They are all held in memory, so a longer episode keeps fewer of them.
_SHORTEST_GIF_FRAME_MS = 20  # Browsers slow down anything shorter.
_SMALLEST_SIDE = 200


def check_path(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise UsageError(f"--video must end in .gif or .mp4, not {path.name!r}.")
    if path.suffix.lower() == ".mp4":
        extras.require("An MP4", "video", "imageio_ffmpeg", otherwise="Or name a .gif.")


def record(
    experiment: Experiment, act: Callable[..., np.ndarray], seed: int, max_steps: int, path: Path
) -> None:
    """`act` takes an observation and its step type, in a batch of one."""
    with warnings.catch_warnings(), atomic.scratch(path.parent) as scratch:
        warnings.simplefilter("ignore")
        env = inspector.make(factory.for_evaluation(experiment.config), rendered=True)
        own = factory.prepared(env, experiment.spaces, repeatable=True)
        if wrap := factory.scoring_wrap(experiment.config, experiment.spaces):
            own = wrap(own, None)
        with contextlib.closing(
            Batch(lambda _: own, experiment.spaces, 1, seed, experiment.config.env)
        ) as envs:
            frames = _frames(env, envs, act, seed, max_steps)
            write = _write_gif if path.suffix.lower() == ".gif" else _write_mp4
            write(frames, env.metadata.get("render_fps") or 30, scratch / f"video{path.suffix}")
        (scratch / f"video{path.suffix}").replace(path)


def _frames(
    env: gymnasium.Env, envs: Batch, act: Callable, seed: int, max_steps: int
) -> Iterator[np.ndarray]:
    step = envs.reset([seed])
    yield _render(env)
    for _ in range(max_steps):
        step = envs.step(act(step.observation, step.step_type))
        yield _render(env)
        if step.step_type[0] != MID:
            return


def _render(env: gymnasium.Env) -> np.ndarray:
    try:
        frame = np.asarray(env.render())
    except (NotImplementedError, AttributeError):
        frame = np.asarray(None)
    if frame.ndim not in (2, 3) or frame.dtype.kind not in "iuf":
        raise UsageError(
            "The environment does not render, so there is nothing to film. Have its render() "
            "return a [height, width, 3] array of bytes, or leave out --video."
        )
    if frame.dtype.kind == "f" and frame.max() <= 1:
        frame = frame * 255
    rgb = np.broadcast_to(np.atleast_3d(frame)[..., :3], (*frame.shape[:2], 3)).astype(np.uint8)
    zoom = max(1, _SMALLEST_SIDE // max(rgb.shape[:2]))
    return rgb.repeat(zoom, axis=0).repeat(zoom, axis=1)


def _write_gif(frames: Iterator[np.ndarray], fps: float, path: Path) -> None:
    from PIL import Image

    kept: list[Any] = []
    every = int(np.ceil(_SHORTEST_GIF_FRAME_MS * fps / 1000))
    for index, frame in enumerate(frames):
        if index % every == 0:
            kept.append(Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE))
        if len(kept) > _MOST_GIF_FRAMES:
            kept, every = kept[::2], 2 * every
    kept[0].save(path, save_all=True, append_images=kept[1:], duration=1000 * every / fps, loop=0)


def _write_mp4(frames: Iterator[np.ndarray], fps: float, path: Path) -> None:
    import imageio_ffmpeg

    first = next(frames)
    options = {"fps": fps, "macro_block_size": 2, "ffmpeg_log_level": "error"}
    with contextlib.closing(
        imageio_ffmpeg.write_frames(str(path), first.shape[1::-1], **options)
    ) as writer:
        writer.send(None)
        for frame in itertools.chain([first], frames):
            writer.send(np.ascontiguousarray(frame))
