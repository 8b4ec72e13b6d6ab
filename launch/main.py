"""Chorus trains reinforcement-learning policies, on one machine or many.

Usage: chorus COMMAND [FLAGS]

  train     Train on this machine, or resume a run.
  sweep     Train over seeds, a grid or bsuite ids, or search for the best settings.
  config    Print the settings that a run would get, and where each comes from.
  check     Validate and time an environment, and suggest settings.
  status    Show how a live run is doing.
  eval      Score a policy or a rule, film it, or follow a live run.
  compare   Play runs, folders of seeds and rules on the same episodes, and say which is better.
  export    Write a policy that needs only TensorFlow, TFLite or ONNX Runtime.
  collect   Record episodes of a saved policy, a rule or random play in an archive.
  episodes  Summarise, copy or import an archive.
  plot      Draw learning curves.
  k8s       Print a run's Kubernetes manifests.
  presets   List the ready experiments.

`chorus COMMAND --help` lists a command's flags. To begin:

  chorus train --preset=cartpole_dqn --root_dir=runs/cartpole
"""

import importlib
import importlib.metadata
from collections.abc import Sequence
from typing import NoReturn

from common.assembly import command_line
from common.base.errors import UsageError, suggest
from common.process import runtime

_COMMANDS = (
    "train",
    "sweep",
    "config",
    "check",
    "status",
    "eval",
    "compare",
    "export",
    "collect",
    "episodes",
    "plot",
    "k8s",
    "presets",
)
_NEED_STACK = ("train", "sweep", "check", "eval", "compare", "export", "collect")
_HELP = ("--help", "-h", "--helpfull", "--helpshort")


def dispatch(arguments: Sequence[str]) -> None:
    command, *rest = arguments or ["help"]
    if command in ("help", *_HELP):
        print(__doc__.strip())
    elif command == "--version":
        print(importlib.metadata.version("chorus-rl"))
    elif command in _COMMANDS:
        if command in _NEED_STACK and set(rest).isdisjoint(_HELP):
            runtime.check_stack()
        importlib.import_module(f"launch.commands.{command}").run(rest)
    else:
        raise UsageError(f"Unknown command {command!r}. {suggest(command, _COMMANDS)}")


def main() -> NoReturn:
    command_line.run(dispatch)
