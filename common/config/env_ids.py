"""What the form of an `env.id` tells, before any simulator is imported."""

import re

# Their ids begin with the name and a colon.
PREFIXED = ("gym", "dm_control", "bsuite", "procgen", "pettingzoo")
FUNCTION_PREFIX = "Chorus/"  # Of the id that a Python caller's class or function gets.
_ATARI = re.compile(
    r"ALE/(?P<new>\w+)(-v5)?|(?P<old>[a-z]+?)(NoFrameskip|Deterministic)?-v[04]", re.I
)


def atari_game(name: str) -> str | None:
    """The game that an id of Atari's form would name."""
    match = _ATARI.fullmatch(name)
    return (match["new"] or match["old"]) if match else None


def surely_atari(name: str) -> bool:
    return name.casefold().startswith("ale/") or "noframeskip-v" in name.casefold()
