"""`chorus train` as a function."""

import collections
import dataclasses
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium
import tomli_w

from chorus import loading, registering
from common.assembly import command_line, layers
from common.base.errors import ChorusError, UsageError

_SESSION_FILE = "chorus_session.py"
# Its text never changes, so a resume does not take it for an edited --imports file.
_SESSION = """import os, pickle, sys
with open(os.environ["CHORUS_SESSION"], "rb") as file:
    sys.path += [each for each in pickle.load(file) if each not in sys.path]
    for register in pickle.load(file):
        register()
"""


@dataclasses.dataclass(frozen=True)
class Result:
    """How a run ended, as in its summary.json."""

    root_dir: str
    status: str
    env_steps: int
    train_steps: int
    eval_return: float | None
    wall_seconds: float

    def load_policy(self, policy: str | int | None = None) -> loading.Policy:
        return loading.load_policy(self.root_dir, policy)


def train(
    env: str | Callable[..., Any] | None = None,
    *,
    root_dir: str | os.PathLike,
    algorithm: str | None = None,
    preset: str | None = None,
    config: str | os.PathLike | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    imports: Sequence[str | os.PathLike] = (),
    num_actors: int = 1,
    use_gpu: bool = False,
    quiet: bool = False,
) -> Result:
    """Trains, or resumes, in processes of its own, and returns when the run ends.

    `env` is an id, or a class or function that makes one. `settings` are by key, like
    `{"stop.env_steps": 1e5}`. What this process has registered is registered in the run too.
    """
    if callable(env):
        name = re.sub(r"\W", "", getattr(env, "__name__", ""), flags=re.ASCII) or "Env"
        registering.register_environment(f"Chorus/{name}-v0", env)
        env = f"Chorus/{name}-v0"
    elif not isinstance(env, str | None):
        raise UsageError("env must be an id, or a class or function: each actor makes its own.")
    named = {"env": env, "algorithm": algorithm, "preset": preset, "config": config, "seed": seed}
    flags = [f"--{name}={value}" for name, value in named.items() if value is not None]
    assignments = [_assignment(key, value) for key, value in (settings or {}).items()]
    flags += [f"--set={each}" for each in assignments]
    flags += [f"--root_dir={root_dir}", f"--num_actors={num_actors}", *["--use_gpu"] * use_gpu]
    data = layers.gather(preset, str(config) if config else None, env, assignments=assignments)
    files = [str(imports)] if isinstance(imports, str | os.PathLike) else list(map(str, imports))
    with tempfile.TemporaryDirectory(prefix="chorus-") as scratch:
        session, pickled = Path(scratch, _SESSION_FILE), Path(scratch, "session.pickle")
        if calls := _registrations(str(data.get("env", {}).get("id"))):
            session.write_text(_SESSION)
            pickled.write_bytes(_pickled(calls))
            files.append(str(session))  # Last, since it may refer to the others.
        _run([*flags, f"--imports={','.join(files)}"], {"CHORUS_SESSION": str(pickled)}, quiet)
    summary = command_line.run_folder(str(root_dir)).read_summary()
    assert summary is not None
    fields = [field.name for field in dataclasses.fields(Result)[1:]]
    return Result(str(root_dir), *(getattr(summary, name) for name in fields))


def _assignment(key: str, value: Any) -> str:
    def literal(each: Any) -> str:
        each = each.tolist() if hasattr(each, "tolist") else each
        if isinstance(each, Mapping):
            return (
                "{" + ", ".join(f"{literal(str(k))} = {literal(v)}" for k, v in each.items()) + "}"
            )
        if isinstance(each, list | tuple):
            return f"[{', '.join(map(literal, each))}]"
        return tomli_w.dumps({"v": "none" if each is None else each}).removeprefix("v = ").strip()

    try:
        return f"{key}={literal(value)}"
    except TypeError:
        raise UsageError(
            f"{key} must be numbers, text, lists or dicts, not {value!r:.80}."
        ) from None


def _registrations(env_id: str) -> list[Callable[[], object]]:
    calls: list[Callable[[], object]] = list(registering.calls.values())
    spec: Any = gymnasium.registry.get(env_id)
    own = spec is not None and not str(spec.entry_point).startswith("gymnasium.envs.")
    if own and ("environment", env_id) not in registering.calls:
        calls.append(lambda: gymnasium.registry.update({env_id: spec}))
    return calls


def _pickled(calls: Sequence[Callable[[], object]]) -> bytes:
    try:
        return cloudpickle.dumps(list(map(os.path.abspath, sys.path))) + cloudpickle.dumps(calls)
    except Exception as error:
        raise UsageError(
            f"What is registered here cannot be sent to the run's processes ({error}). Move it to "
            "a file, and name that in `imports`."
        ) from None


def _run(flags: Sequence[str], environment: Mapping[str, str], quiet: bool) -> None:
    """Its output goes through `print`, which is all that a notebook shows."""
    # -P keeps the working folder off the path, where a common.py would shadow ours.
    command = [sys.executable, "-P", "-c", "from launch.main import main; main()", "train", *flags]
    options: dict = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    lines: collections.deque[str] = collections.deque(maxlen=200)
    with subprocess.Popen(
        command, env=os.environ | environment, errors="replace", **options
    ) as process:
        assert process.stdout is not None
        try:
            for line in process.stdout:
                lines.append(line)
                if not quiet and _SESSION_FILE not in line:  # No later command could use that file.
                    print(line, end="", flush=True)
        except KeyboardInterrupt:
            process.send_signal(signal.SIGTERM)
            print(process.stdout.read(), end="")
            raise
    if process.returncode:
        cause = re.split(r"(?m)^Error: ", "".join(lines), maxsplit=1)[-1].strip()
        raise (UsageError if process.returncode == 2 else ChorusError)(cause)
