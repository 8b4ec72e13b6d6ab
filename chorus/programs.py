"""The four commands start here, so that no `common` or `launch` on PYTHONPATH shadows ours."""

import importlib
from typing import NoReturn

from chorus import namespace


def _run(package: str) -> NoReturn:
    namespace.prefer_ours()
    raise SystemExit(importlib.import_module(f"{package}.main").main())


def launch() -> NoReturn:
    _run("launch")


def actor() -> NoReturn:
    _run("actor")


def learner() -> NoReturn:
    _run("learner")


def replay_server() -> NoReturn:
    _run("replay_server")
