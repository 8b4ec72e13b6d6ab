"""Atari games on atari-py, by the old gym's ids: `gym:TetrisNoFrameskip-v4` and the like."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from common.base.errors import UsageError
from common.config import env_ids
from common.environments.atari_protocol import Game, Protocol
from common.environments.families import atari


def _roms() -> dict[str, str]:
    import atari_py

    return {rom.replace("_", ""): rom for rom in atari_py.list_games()}


def has_rom(name: str) -> bool:
    return (env_ids.atari_game(name) or "").casefold() in _roms()


def _rom(name: str) -> str:
    import atari_py

    roms, game = _roms(), (env_ids.atari_game(name) or "").casefold()
    if game not in roms:
        raise UsageError(
            f"atari-py has no ROM for {name[:100]!r}; it has {', '.join(sorted(roms.values()))}. "
            "Add yours with: python -m atari_py.import_roms FOLDER. "
            "Or leave out `gym:` to play on ale-py, which ships them."
        )
    return atari_py.get_game_path(roms[game])


def resolve(name: str) -> str:
    _rom(name)
    return name


def _load(rom: str, chosen: Protocol, seed: int) -> Any:
    import atari_py

    ale = atari_py.ALEInterface()
    ale.setInt(b"random_seed", seed)
    ale.setFloat(b"repeat_action_probability", chosen.repeat_action_probability)
    ale.loadROM(rom)
    return ale


def make(name: str, kwargs: Mapping[str, Any], rendered: bool) -> Game:
    chosen = atari.protocol(name, kwargs)
    if chosen.mode is not None or chosen.difficulty is not None:
        raise UsageError("Modes and difficulties need ale-py. Leave `gym:` out of env.id.")
    return Game(functools.partial(_load, _rom(name), chosen), chosen)


FAMILY = dataclasses.replace(
    atari.FAMILY, resolve=resolve, make=make, extra="atari-py", modules=("atari_py", "cv2")
)
