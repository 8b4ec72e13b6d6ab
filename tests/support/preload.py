"""Imported once by the fork server, so that each process of a test starts in milliseconds."""

import importlib
import os
import pkgutil

from common.process import runtime
from tests.support import processes, tracing

_graphs = os.environ.get(processes.SHORTCUTS)
if _graphs:  # oneDNN spends a sixth of a short run on finding its kernels, anew in each process.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
runtime.load()
tracing.skip_stack_traces()
with runtime.paused_gc():
    for name in ("actor", "common", "launch", "learner", "replay_server"):
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            importlib.import_module(module.name)
    for name in ("gymnasium.envs.classic_control", "keras.src.engine.base_layer_v1", "s3fs"):
        importlib.import_module(name)
    if _graphs:
        importlib.import_module("tests.support.published_graphs").share(_graphs)
