"""What `evaluate`, `collect` and `compare` share: they send policies and code to a command."""

import dataclasses
import functools
import json
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from chorus import arguments, namespace, packing, registering, running
from common.assembly import command_line
from common.base.errors import UsageError
from common.config import env_ids
from common.portable import registrations, rules
from launch.results import stored_run

# A run's folder, a rule's name, or a rule.
Source = str | os.PathLike | Callable[..., Any]

# By run folder: the code and the data that this process last trained it with, as they were then.
trained_with: dict[str, registrations.Registrations] = {}


class Players:
    """The policies of one call, as the words that name them to a command."""

    def __init__(self) -> None:
        self._folders: list[str] = []
        self._rules: dict[str, Callable[..., Any]] = {}

    def add(self, source: Source) -> str:
        if callable(source):
            name = f"{name_of(source)}()"
            name += f" {len(self._rules) + 1}" * (name in self._rules)
            self._rules[name] = source
            return name
        if not isinstance(source, str | os.PathLike):
            raise UsageError(
                "A policy is a run's folder, such as result.root_dir, a function from an "
                f"observation to an action, or the name of a rule, and not {source!r:.80}."
            )
        if source in rules.registered:
            self._rules[str(source)] = rules.registered[str(source)]
        else:
            self._folders.append(os.fspath(source))
        return os.fspath(source)

    def add_only(self, source: Source, env: arguments.Env, policy: str | int | None) -> list[str]:
        """The flags of a command that plays one policy. `policy` picks among a run's."""
        if not (callable(source) or (policy is None and _names_a_rule(source, env))):
            return arguments.named(root_dir=self.add(source), policy=policy)
        if env is None or policy is not None:
            raise UsageError("A rule needs an `env` to play in, and takes no `policy`.")
        return arguments.named(policy=self.add(source))

    def play(
        self,
        words: Sequence[str],
        env: arguments.Env,
        settings: Mapping[str, Any] | None,
        imports: arguments.Files,
        env_python: str | os.PathLike | None,
    ) -> dict[str, Any]:
        """Runs the command, and returns what its `--json` prints."""
        (env_id, function), changes = arguments.environment(env), arguments.read_settings(settings)
        files, held = arguments.split_imports(imports)
        then = self._trained_with(agreeing=env_id is None)
        target = env_id or self._stored_id() or next((each.target for each in then), "")
        # Every lambda has the same id, so only the run's own or the one that is given may have it.
        named = {
            name: call
            for name, call in packing.registered_environments().items()
            if not name.startswith(env_ids.FUNCTION_PREFIX)
        }
        now, saved = packing.registered(target, named), [*then, *held]
        packed = registrations.joined(
            [
                *([*saved, now] if env_id else [now, *saved]),
                self._packed_rules(target),
                packing.for_call(target, function, changes.objects),
            ]
        )
        flags = ["--json", *(f"--set={each}" for each in changes.assignments)]
        flags += arguments.named(env=env_id, env_python=env_python)

        def show(line: str) -> None:
            if not line.startswith("Error: "):
                print(line, end="", file=sys.stderr, flush=True)

        with tempfile.TemporaryDirectory(prefix="chorus-") as name:
            flags.append(arguments.imports_flag(files, packed, Path(name)))
            command = running.Command([words[0], *flags, *words[1:]], Path(name), show)
            command.finish()
            return json.loads(command.results.new()[-1])

    def _trained_with(self, *, agreeing: bool) -> list[registrations.Registrations]:
        """Of the runs in and below the folders. One id may have stood for several functions."""
        roots = list(map(os.path.realpath, self._folders))
        then = [
            packed
            for folder, packed in list(trained_with.items())
            if any(map(Path(folder).is_relative_to, roots))
        ]
        functions = {(each.target, each.environments.get(each.target)) for each in then}
        if agreeing and len(functions) > len(dict(functions)):
            raise UsageError("The runs were trained from different functions. Give one as `env`.")
        return then

    def _stored_id(self) -> str:
        with namespace.ours():
            for text in self._folders:
                with stored_run.opened(command_line.run_folder(text)) as stored:
                    if experiment := stored.folder.stored_experiment():
                        return experiment.config.env.id
        return ""

    def _packed_rules(self, target: str) -> registrations.Registrations:
        """As agents are, since those load in the caller's own Python whatever `env_python` is."""
        calls = {
            f"The rule {name}": functools.partial(registering.register_rule, name, act)
            for name, act in self._rules.items()
        }
        packed = packing.for_call(target, {}, calls)
        return dataclasses.replace(
            packed,
            objects={},
            environment_modules=set(),
            agents=list(packed.objects.values()),
            agent_modules=packed.environment_modules,
        )


def name_of(act: Callable[..., Any]) -> str:
    function = getattr(act, "func", act)  # Of a functools.partial.
    return getattr(function, "__name__", type(function).__name__).strip("<>")


def _names_a_rule(source: Any, env: arguments.Env) -> bool:
    """The `imports` have not run here, so with an `env`, any word that is no run is taken to."""
    if not isinstance(source, str) or "/" in source:
        return False
    with namespace.ours():
        if os.path.isdir(source) and command_line.run_folder(source).stored_experiment():
            return False
    return env is not None or source in (*rules.registered, rules.RANDOM)
