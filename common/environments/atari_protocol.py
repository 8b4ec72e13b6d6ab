"""The standard way to play an Atari game, on either emulator's `ALEInterface`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from common.base import limits
from common.environments.metadata import FRAMES_PER_STEP, STACK
from common.portable.wrappers import DISCOUNT
from common.settings import setting
from common.spaces import Stack

_NOOP = 0
_FRAMES_PER_SECOND = 60


@dataclasses.dataclass(frozen=True)
class Protocol:
    """An Atari game's env.kwargs. Where ale-py or Gymnasium has a name for one, it is used.

    A stored run holds only the kwargs that it was given, so these defaults must never change.
    """

    frameskip: int = setting(4, "Frames for each action, whatever the id.", at_least=1)
    max_pool: bool = setting(True, "Observe the brighter of each pixel in the last two frames.")
    screen_size: int = setting(84, "The side of an observed frame.", at_least=8, at_most=512)
    grayscale: bool = setting(True, "Observe grey, not RGB.")
    frame_stack: int = setting(
        4, "Frames in an observation.", at_least=1, at_most=limits.STACKED_FRAMES
    )
    noop_max: int = setting(30, "A game starts with 1 to this many idle frames.", at_least=0)
    repeat_action_probability: float = setting(
        0.25, "Sticky actions. 0 by default for ids that end in `-v4`.", at_least=0, at_most=1
    )
    max_num_frames_per_episode: int = setting(
        108_000, "A game is truncated after this many frames; 0 is never.", at_least=0
    )
    terminal_on_life_loss: bool = setting(
        False, "Learning treats a lost life as an episode's end. The game and its score go on."
    )
    full_action_space: bool = setting(False, "All 18 actions, not only those that the game uses.")
    mode: int | None = setting(None, "The game's mode, on ale-py.", at_least=0)
    difficulty: int | None = setting(None, "Its difficulty, on ale-py.", at_least=0)

    def steps(self) -> list[str]:
        """In words, for the caller of an exported policy."""
        side, colour = self.screen_size, "greyscale" if self.grayscale else "RGB"
        pooled = ", as the pixel-wise maximum of the last two frames" * (
            self.max_pool and self.frameskip > 1
        )
        actions = "full" if self.full_action_space else "minimal"
        return [
            f"An action indexes the game's {actions} action set. Turn the emulator's own frame "
            f"skip off, and hold each action for {self.frameskip} frames.",
            f"Take the emulator's {colour} screen{pooled}, and resize it to {side} x {side} with "
            "OpenCV's INTER_AREA.",
            f"Stack the last {self.frame_stack} of those on a new first axis, oldest first. At a "
            "game's start, repeat its first.",
        ]


class Game(gymnasium.Env):
    """`load(seed)` gives an emulator with the game in it: only loading takes a seed."""

    def __init__(self, load: Callable[[int], Any], protocol: Protocol) -> None:
        import cv2

        cv2.setNumThreads(0)  # Its pool would not survive a fork, and frames are small.
        self._resize = lambda screen: cv2.resize(
            screen, (protocol.screen_size,) * 2, interpolation=cv2.INTER_AREA
        )
        self._load, self._protocol = load, protocol
        self.ale = ale = load(0)
        self._actions = list(
            ale.getLegalActionSet() if protocol.full_action_space else ale.getMinimalActionSet()
        )
        self._screens = [self._screen(), self._screen()]  # The last frame, and the one before.
        shape = (protocol.frame_stack, *self._resize(self._screens[0]).shape)
        self._stack = np.zeros(shape, np.uint8)
        self._frames = self._lives = 0
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(self._actions))
        self.metadata = {
            "render_modes": ["rgb_array"],
            "render_fps": _FRAMES_PER_SECOND / protocol.frameskip,
            FRAMES_PER_STEP: protocol.frameskip,
            STACK: Stack(0, protocol.frame_stack),
        }

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        if seed is not None:
            self.ale = self._load(1 + seed % (2**31 - 1))  # To atari-py, 0 means the time of day.
        self.ale.reset_game()
        self._frames, most = 0, self._protocol.noop_max
        for _ in range(self.np_random.integers(1, most + 1) if most else 0):
            self.ale.act(_NOOP)
            self._frames += 1
            if self.ale.game_over():
                self.ale.reset_game()
                self._frames = 0
        self._lives = self.ale.lives()
        self._stack = np.repeat(self._resize(self._screen())[None], len(self._stack), axis=0)
        return self._stack, self._info()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        protocol, ale, pressed = self._protocol, self.ale, self._actions[action]
        reward, pooled = 0.0, False
        for left in reversed(range(protocol.frameskip)):
            reward += ale.act(pressed)
            self._frames += 1
            terminated = bool(ale.game_over())
            truncated = not terminated and 0 < protocol.max_num_frames_per_episode <= self._frames
            if terminated or truncated:
                break
            if left == 1 and protocol.max_pool:
                self._screen(self._screens[1])
                pooled = True
        screen = self._screen(self._screens[0])
        if pooled:
            np.maximum(screen, self._screens[1], out=screen)
        self._stack = np.concatenate([self._stack[1:], self._resize(screen)[None]])
        lost_life, self._lives = ale.lives() < self._lives, ale.lives()
        info = self._info()
        if lost_life and protocol.terminal_on_life_loss:
            info[DISCOUNT] = 0.0
        return self._stack, reward, terminated, truncated, info

    def render(self) -> np.ndarray:
        return self._rgb()

    def _info(self) -> dict[str, Any]:
        return {"lives": self._lives, "episode_frame_number": self._frames}

    def _rgb(self, *into: np.ndarray) -> Any:
        # atari-py's getScreenRGB is BGR with a fourth channel.
        return getattr(self.ale, "getScreenRGB2", self.ale.getScreenRGB)(*into)

    def _screen(self, into: np.ndarray | None = None) -> np.ndarray:
        grab = self.ale.getScreenGrayscale if self._protocol.grayscale else self._rgb
        if into is None:
            return np.squeeze(grab())
        grab(into)
        return into
