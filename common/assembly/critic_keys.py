"""Finds the parts of an observation that `env.critic_keys` names."""

import msgspec

from common import spaces
from common.base.errors import UsageError, suggest
from common.config.sections import Env
from common.spaces import MASK, Spaces


def marked(described: Spaces, settings: Env) -> Spaces:
    keys = {
        path: described.own_path(path)[described.group_of(path) is not None :][:1]
        for path, _ in spaces.leaves(described.observation)
        if not described.is_agent(path) and path[-1:] != (MASK,)
    }
    names = sorted({key[0] for key in keys.values() if key and isinstance(key[0], str)})
    for name in settings.critic_keys:
        if name not in names:
            advice = suggest(name, names) if names else "Make the observation a Dict."
            raise UsageError(
                f"env.critic_keys has {name[:100]!r}, which is no key of the observation. {advice}"
            )
    hidden = tuple(path for path, key in keys.items() if key and key[0] in settings.critic_keys)
    if hidden and len(hidden) == len(keys):
        raise UsageError("env.critic_keys leaves the policy nothing to see. Take a key out of it.")
    return msgspec.structs.replace(described, critic_paths=hidden)
