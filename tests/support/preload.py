"""Imported once by the fork server, so that each process of a test starts in milliseconds."""

import importlib
import os
import pkgutil

from common.process import runtime
from tests.support import tracing

# oneDNN spends a sixth of a short run on finding its kernels, anew in each process. It stays on in
# pytest's own process, in cold commands, and for the learning tests.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = os.environ.get("CHORUS_TEST_ONEDNN", "0")
runtime.load()
tracing.skip_stack_traces()
with runtime.paused_gc():
    for name in ("actor", "common", "launch", "learner", "replay_server"):
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            importlib.import_module(module.name)
    for name in (
        "gymnasium.envs.classic_control",
        "keras.src.engine.base_layer_v1",
        "tests.support.processes",
        "threadpoolctl",
    ):
        importlib.import_module(name)
