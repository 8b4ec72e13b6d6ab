"""Atari games on ale-py, by Gymnasium's ids: `ALE/Pong-v5`, `PongNoFrameskip-v4` and the like."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import gymnasium

from common import settings
from common.base.errors import UsageError, suggest
from common.config import env_ids
from common.environments.atari_protocol import Game, Protocol
from common.environments.families import Family
from common.environments.families import gymnasium as registry

_STOCK_KWARGS = {
    "game",
    "repeat_action_probability",
    "full_action_space",
    "frameskip",
    "max_num_frames_per_episode",
}
# What only ale-py's own environment, or gymnasium.make, takes.
RAW_KWARGS = {
    "obs_type",
    "continuous",
    "continuous_action_threshold",
    "sound_obs",
    "max_episode_steps",
    "disable_env_checker",
}
_IGNORED = ("render_mode",)
_DEFAULTS: dict[str, dict] = {
    "algorithm": {"reward_clipping": 1.0},
    "replay": {"frames_once": True, "compression": 3.0, "capacity": 300_000},
    # A game takes thousands of steps, and the protocol has its own limit.
    "eval": {"episodes": 4, "interval_env_steps": 50_000, "max_episode_steps": 108_000},
}


def is_stock(spec: gymnasium.envs.registration.EnvSpec) -> bool:
    """Whether this is one of ale-py's own ids, and not a user's with settings of its own."""
    plain = not spec.max_episode_steps and not spec.additional_wrappers
    unchanged = spec.entry_point == "ale_py.env:AtariEnv" and spec.kwargs.keys() == _STOCK_KWARGS
    return (
        plain
        and unchanged
        and (env_ids.atari_game(spec.id) or "").casefold() == spec.kwargs["game"].replace("_", "")
    )


def resolve(name: str) -> str:
    import ale_py  # noqa: F401 (it registers the ids)

    # ale-py has dropped these ids, which differed only in a frame skip that the protocol sets.
    retired = name not in gymnasium.registry
    return registry.resolve(re.sub("(?i)deterministic-", "NoFrameskip-", name) if retired else name)


def protocol(name: str, kwargs: Mapping[str, Any]) -> Protocol:
    known = settings.fields(Protocol)
    for key in kwargs:
        if key not in known and key not in _IGNORED:
            raise UsageError(
                f"Unknown Atari setting env.kwargs.{key[:100]}. {suggest(key, known)} "
                "To pass it to ale-py's own environment, set env.raw=true."
            )
    values = {"repeat_action_probability": 0.0} if name.endswith("-v4") else {}
    values |= {key: value for key, value in kwargs.items() if key in known}
    return settings.read_section(Protocol, "env.kwargs", values)


def _load(game: str, chosen: Protocol, seed: int) -> Any:
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale: Any = ale_py.ALEInterface()
    ale.setInt("random_seed", seed)
    ale.setFloat("repeat_action_probability", chosen.repeat_action_probability)
    ale.loadROM(ale_py.roms.get_rom_path(game))
    for key, known, choose in [
        ("mode", ale.getAvailableModes(), ale.setMode),
        ("difficulty", ale.getAvailableDifficulties(), ale.setDifficulty),
    ]:
        if (value := getattr(chosen, key)) is not None:
            if value not in known:
                raise UsageError(f"env.kwargs.{key} must be one of {known}, not {value}.")
            choose(value)
    return ale


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> Game:
    chosen, game = protocol(name, kwargs), gymnasium.registry[name].kwargs["game"]
    return Game(functools.partial(_load, game, chosen), chosen)


FAMILY = Family(
    resolve,
    make,
    "atari",
    ("ale_py", "cv2"),
    preprocessing=lambda kwargs: protocol("", kwargs).steps(),
    atari=True,
    defaults=_DEFAULTS,
)
