"""`chorus train` as a function."""

import dataclasses
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from chorus import arguments, loading, namespace, packing, playing, running
from common.assembly import command_line, layers
from common.base.errors import ChorusError, UsageError
from common.portable import registrations
from common.storage import metric_rows
from launch.local import announcements
from launch.results import stored_run

_ACCEPT_FLAG = "--allow_changed_imports"


@dataclasses.dataclass(frozen=True)
class Result:
    """How a run ended. `train` returns it.

    Attributes:
        root_dir: The run's folder.
        status: `"solved"` if the run reached `stop.eval_return`, `"finished"` if it reached another
            stop condition, and `"stopped"` if the callback ended it.
        env_steps: The environment steps that were collected.
        train_steps: The updates that were made.
        eval_return: The mean return of `best_policy` on episodes that did not pick it, or None if
            there was no evaluation.
        wall_seconds: How long the run has trained, over all its starts.
        eval_cut_at: If some of those episodes did not end, the step at which they were cut off.
    """

    root_dir: str
    status: str
    env_steps: int
    train_steps: int
    eval_return: float | None
    wall_seconds: float
    eval_cut_at: int | None = None

    def load_policy(self, policy: str | int | None = None) -> loading.Policy:
        """The same as `chorus.load_policy(result.root_dir, policy)`."""
        return loading.load_policy(self.root_dir, policy)

    @property
    def metrics(self) -> list[dict[str, float]]:
        """The rows of the run's `metrics.jsonl`, oldest first. `pandas.DataFrame` takes them."""
        with (
            namespace.ours(),
            stored_run.opened(command_line.run_folder(self.root_dir)) as stored,
            open(stored.folder.metrics, "rb") as lines,
        ):
            return list(metric_rows.parse(lines))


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
    callback: Callable[[dict[str, float]], object] | None = None,
    init_from: str | os.PathLike | None = None,
    env_python: str | os.PathLike | None = None,
    accept_changes: bool = False,
) -> Result:
    """Trains a policy, or resumes the run in `root_dir`, and returns when the run ends.

    The run has processes of its own, and they know every environment, network and agent that is
    registered in this one. An interrupt saves the run, and then raises `KeyboardInterrupt`. If the
    run has already finished, it warns and returns the old result. If the code or the data that
    it was given has changed since it began, it is refused.

    Args:
        env: An environment's id, or a class or function that makes one.
        root_dir: The run's folder.
        algorithm: An algorithm's name. By default Chorus picks one that fits the actions.
        preset: The name of a ready experiment, as `chorus presets` lists them.
        config: A TOML file of settings.
        seed: The run's seed, by default 0.
        settings: Values by key, such as `{"stop.env_steps": 1e5, "env.kwargs.size": (8, 8)}`.
        imports: Files or modules to import first, which may register things.
        num_actors: How many processes step environments.
        use_gpu: Whether to train on every visible GPU.
        quiet: Whether to print nothing.
        callback: It is called in this process with each new row of metrics, as a dict. If it
            returns False, the run is saved and stops. If it raises, the run does the same, and
            the exception is then raised here.
        init_from: Another run's folder, whose latest weights a new run starts from.
        env_python: Another Python, or its virtual environment, to run the environments in.
        accept_changes: Whether to go on with a run although its code or its data has changed.
    """
    if callback is not None and not callable(callback):
        raise UsageError("callback must be a function that takes a row of metrics.")
    (env, function), given = arguments.environment(env), arguments.read_settings(settings)
    with namespace.ours():
        data = layers.gather(preset, config and str(config), env, assignments=given.assignments)
    target, (files, held) = str(data.get("env", {}).get("id")), arguments.split_imports(imports)
    for register in function.values():
        register()  # So that a later call can name its id, as the run's config.toml does.
    others = {k: call for k, call in packing.registered_environments().items() if k not in function}
    here = packing.registered(target, others)
    packed = registrations.joined([here, *held, packing.for_call(target, function, given.objects)])
    words = ["train", *(f"--set={each}" for each in given.assignments), *["--use_gpu"] * use_gpu]
    words += arguments.named(env=env, algorithm=algorithm, preset=preset, config=config, seed=seed)
    words += arguments.named(root_dir=root_dir, num_actors=num_actors)
    words += arguments.named(init_from=init_from, env_python=env_python)
    words += [_ACCEPT_FLAG] * bool(accept_changes)

    with tempfile.TemporaryDirectory(prefix="chorus-") as name:
        scratch = Path(name)
        words.append(arguments.imports_flag(files, packed, scratch))
        rows = running.Lines(scratch / "rows")
        words += arguments.named(metrics_copy=rows.path if callback else None)

        def show(line: str) -> None:
            if line.startswith(announcements.OPENINGS):
                playing.trained_with[os.path.realpath(root_dir)] = packed
            if not quiet:
                print(line, end="", flush=True)  # It is all that a notebook shows.

        def go_on() -> bool:
            answers = (callback(row) for row in metric_rows.parse(rows.new()) if callback)
            return not any(isinstance(each, bool | np.bool_) and not each for each in answers)

        command = running.Command(words, scratch, show)
        try:
            command.finish(go_on)
        except UsageError as error:
            error.args = (str(error).replace(_ACCEPT_FLAG, "accept_changes=True"),)
            raise
    if any(line.startswith(announcements.ALREADY_FINISHED) for line in command.last_lines):
        playing.trained_with.setdefault(os.path.realpath(root_dir), packed)
        warnings.warn(
            f"The run in {root_dir} had already finished, so this is its old result. To train "
            "further, raise its stop settings.",
            stacklevel=2,
        )
    return _result(str(root_dir))


def _result(root_dir: str) -> Result:
    with namespace.ours():
        summary = command_line.run_folder(root_dir).read_summary()
    if summary is None:
        raise ChorusError(f"The run in {root_dir} was stopped before it could save. Call it again.")
    fields = [field.name for field in dataclasses.fields(Result)[1:]]
    return Result(root_dir, *(getattr(summary, name) for name in fields))
