"""Imported once by the fork server, so that each process of a test starts in milliseconds."""

import importlib
import pkgutil

from common.process import runtime

runtime.load()
with runtime.paused_gc():
    for name in ("actor", "common", "launch", "learner", "replay_server"):
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            importlib.import_module(module.name)
    importlib.import_module("tests.support.processes")
