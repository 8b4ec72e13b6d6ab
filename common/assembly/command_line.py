"""Parsing absl flags, and the flags that several commands share."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

from absl import flags

from common.assembly import layers, resolving, resuming
from common.base import uris
from common.base.errors import ChorusError, GaveUp, UsageError, suggest
from common.config.experiment import Experiment
from common.portable import redaction
from common.process import children, imports, listening, logs, signals
from common.process.clocks import DEFAULT_DEADLINE_SECONDS
from common.storage import folder_checks, object_store
from common.storage.object_store import ObjectStore
from common.storage.run_folder import RunFolder
from common.wire.messages import Addresses

_PATH_FLAGS = (
    "--root_dir=",
    "--checkpoint_dir=",
    "--init_from=",
    "--config=",
    "--imports=",
    "--env_python=",
    "--metrics_copy=",
    "--output=",
    "--video=",
)


class Flags:
    """One command's flags. They are kept apart from absl's global ones, which imports add to."""

    def __init__(self, usage: str) -> None:
        self._usage = usage
        self._values = flags.FlagValues()
        self._required: dict[str, str] = {}

    def add(
        self, define: Callable[..., Any], name: str, default: Any, doc: str, **options: Any
    ) -> None:
        """Defines a flag with one of absl's DEFINE functions."""
        if options.pop("required", False):
            self._required[name] = doc
        options |= {"flag_values": self._values, "module_name": "Flags"}  # The heading in --help.
        define(name=name, default=default, help=doc.removesuffix("."), **options)

    def add_root_dir(self, doc: str, *, required: bool = True) -> None:
        self.add(flags.DEFINE_string, "root_dir", None, doc, required=required)

    def add_address(self, *, required: bool = True) -> None:
        name = "replay_buffer_server_address"
        self.add(flags.DEFINE_string, name, None, "The server, as HOST:PORT.", required=required)

    def add_variable_address(self) -> None:
        doc = "A second server, that holds only the weights. By default the replay server does."
        self.add(flags.DEFINE_string, "variable_container_server_address", None, doc)

    def add_policy(self) -> None:
        doc = "best, latest or a train step. By default the best, if any has been scored."
        self.add(flags.DEFINE_string, "policy", None, doc)

    def add_imports(self) -> None:
        doc = "Modules or files to run first, which may register environments, networks or agents."
        self.add(flags.DEFINE_list, "imports", [], doc)
        doc = "A Python of your own, with NumPy, to run the environments and their --imports in."
        self.add(flags.DEFINE_string, "env_python", None, doc)
        doc = "Go on although that code is not what the run was started with."
        self.add(flags.DEFINE_bool, "allow_changed_imports", False, doc)

    def add_deadline(self, seconds: float = DEFAULT_DEADLINE_SECONDS) -> None:
        doc = "Fail when one wait for another process has lasted this long."
        self.add(flags.DEFINE_float, "deadline_seconds", seconds, doc, lower_bound=1)

    def add_supervision(self) -> None:
        doc = "Serve /healthz, /readyz and Prometheus's /metrics on this port."
        self.add(flags.DEFINE_integer, "metrics_port", None, doc, lower_bound=1, upper_bound=65535)
        doc = "The address of this machine that serves them, or :: for all of its addresses."
        self.add(flags.DEFINE_string, "metrics_host", listening.LOOPBACK, doc)
        doc = "/healthz fails once the loop has been stuck this long. Waiting is not being stuck."
        self.add(flags.DEFINE_float, "stall_seconds", 600.0, doc, lower_bound=1)
        doc = "The exit status when a restart cannot help: the run failed, or a deadline passed."
        self.add(flags.DEFINE_integer, "give_up_status", 1, doc, lower_bound=1, upper_bound=125)

    def add_learning(self) -> None:
        doc = "Train on every GPU that CUDA_VISIBLE_DEVICES leaves visible."
        self.add(flags.DEFINE_bool, "use_gpu", False, doc)
        doc = "Split the CPU into this many devices, to rehearse training on several."
        self.add(flags.DEFINE_integer, "cpu_devices", 1, doc, lower_bound=1, upper_bound=64)
        self.add_init_from("Another run's folder, whose latest weights a new run starts from.")
        doc = "Train eagerly, and log gradients and weights to TensorBoard."
        self.add(flags.DEFINE_bool, "debug", False, doc)

    def add_init_from(self, doc: str) -> None:
        self.add(flags.DEFINE_string, "init_from", None, doc)

    def add_experiment(self) -> None:
        self.add(flags.DEFINE_string, "preset", None, "A ready experiment; see `chorus presets`.")
        self.add(flags.DEFINE_string, "config", None, "An experiment in a TOML file.")
        self.add(
            flags.DEFINE_string,
            "env",
            None,
            "A Gymnasium id, or one like dm_control:cartpole-swingup.",
        )
        self.add(flags.DEFINE_string, "algorithm", None, "By default, one that fits the actions.")
        self.add(flags.DEFINE_string, "seed", None, "The run's seed; by default 0.")
        self.add(flags.DEFINE_multi_string, "set", [], "KEY=VALUE: changes a setting. Repeatable.")

    def parse(self, arguments: Sequence[str], others: list[str] | None = None) -> flags.FlagValues:
        """Arguments that are no flags are added to `others`, or else refused."""
        if {"--help", "-h", "--helpfull", "--helpshort"} & set(arguments):
            print(self._usage.strip(), self._values.get_help(include_special_flags=False), sep="\n")
            raise children.Done
        for argument in arguments:
            if not argument.startswith(_PATH_FLAGS) and re.search("[\ud800-\udfff]", argument):
                shown = redaction.shown(argument)
                raise UsageError(f"{shown!a} is not valid UTF-8 text. Type it again.")
        try:
            rest = self._values(["chorus", *arguments])[1:]
        except flags.UnrecognizedFlagError as error:
            advice = suggest(f"--{error.flagname}", [f"--{name}" for name in self._values])
            raise UsageError(f"Unknown flag --{error.flagname}. {advice}") from None
        except flags.Error as error:
            raise UsageError(f"{error}".rstrip(".") + ". See --help.") from None
        if others is not None:
            others += rest
        elif rest:
            advice = "Put --set before each KEY=VALUE." if "=" in rest[0] else "See --help."
            raise UsageError(f"Unexpected argument {redaction.shown(rest[0])!r}. {advice}")
        for name, doc in self._required.items():
            if self._values[name].value in (None, ""):
                raise UsageError(f"--{name} is required. {doc}")
        return self._values


def folder(text: str, flag: str = "root_dir") -> Path:
    """A folder named by a flag. The shell leaves `~` alone after an equals sign."""
    if uris.is_uri(text):
        raise UsageError(f"--{flag} must be a local folder, not {text}.")
    path = Path(text).expanduser()
    blocker = next((p for p in (path, *path.parents) if p.exists() and not p.is_dir()), None)
    if blocker:
        raise UsageError(f"--{flag} must be a folder, but {blocker} is a file.")
    return path


def output_file(text: str, flag: str) -> Path:
    path = folder(str(Path(text).parent), flag) / Path(text).name
    if path.is_dir() or uris.is_uri(text):
        raise UsageError(f"--{flag} must name a local file, not {text}.")
    return path


def run_folder(text: str, flag: str = "root_dir") -> RunFolder:
    """A run's folder, here or on an object store."""
    if uris.is_uri(text):
        return RunFolder.on_store(uris.check_bucket(text, flag))
    return RunFolder(folder(text, flag))


def address(text: str) -> str:
    match = re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})", text.strip())
    if not match or not 0 < int(match[2]) < 65536:
        raise UsageError(
            f"The server's address must be HOST:PORT, like localhost:8008, not {text!r}."
        )
    return match[0]


def given(parsed: flags.FlagValues, *more: str) -> layers.Layers:
    """The settings that the flags of `add_experiment` give, and `more` assignments."""
    f = parsed
    own = RunFolder(Path(f.config or "").expanduser().parent)
    if (
        f.config
        and own.config.name == Path(f.config).name
        and own.config.is_file()
        and own.has_cut_config()
    ):
        raise UsageError(
            f"{f.config} is cut short. Leave out --config: with --root_dir={own}, the run goes on "
            "with its own settings and writes the file again."
        )
    read = layers.read(f.preset, f.config, f.env, f.algorithm, f.seed, [*f.set, *more])
    accelerated = any(f[name].value for name in ("use_gpu", "accelerator") if name in f)
    return read.accelerated() if accelerated else read


def load_code(parsed: flags.FlagValues, *, environments: bool = True) -> dict[str, str]:
    """Acts on the flags of `add_imports`, and returns the digests of the user's code."""
    return imports.load(parsed.imports, parsed.env_python, environments=environments)


def code_flags(names: Sequence[str], env_python: str | None) -> list[str]:
    """Those flags again, for another command."""
    values = {"imports": ",".join(names), "env_python": env_python}
    return [f"--{flag}={value}" for flag, value in values.items() if value]


def init_source(parsed: flags.FlagValues) -> RunFolder | None:
    return run_folder(parsed.init_from, "init_from") if parsed.init_from else None


def resolve(settings: layers.Layers, parsed: flags.FlagValues, folder: RunFolder) -> Experiment:
    """The experiment that the settings and the `--imports` make, if it may run in `folder`."""
    digests, deadline = load_code(parsed), parsed.deadline_seconds
    if (stored := folder.stored_experiment()) is not None:
        summary = folder.read_summary()
        chosen = resuming.resolve(
            settings, stored, digests, deadline, summary.condition if summary else ""
        )
    elif (source := init_source(parsed)) and (old := _peek(source)):
        chosen = resolving.resolve(
            resuming.seeded(settings, old.config), digests, deadline, old.spaces
        )
    else:
        chosen = resolving.resolve(settings, digests, deadline)
    folder_checks.check_resume(folder, chosen, allow_changed_imports=parsed.allow_changed_imports)
    return chosen


def _peek(folder: RunFolder) -> Experiment | None:
    """The experiment of another run. A store is read in a child, as its client starts threads."""
    if (uri := folder.uri) is None:
        return folder.stored_experiment()
    with folder.read_only() as copy:

        def fetch() -> None:
            with object_store.explained(uri):
                ObjectStore(uri).download(copy.record_file.name, copy.record_file)

        children.call_in_child("chorus-fetch", fetch, signals.check)
        return copy.stored_experiment()


def addresses(parsed: flags.FlagValues) -> Addresses:
    """The servers that an actor or learner was given."""
    replay = address(parsed.replay_buffer_server_address)
    variables = address(parsed.variable_container_server_address or replay)
    return Addresses(replay, None if variables == replay else variables)


@contextlib.contextmanager
def supervised(parsed: flags.FlagValues, role: str) -> Iterator[None]:
    """Acts on the flags of `add_supervision`."""
    if parsed.metrics_port is not None:
        from common.process import monitor

        host = parsed.metrics_host or listening.LOOPBACK
        monitor.start(host, parsed.metrics_port, role, parsed.stall_seconds)
    try:
        yield
    except GaveUp as error:
        error.exit_status = parsed.give_up_status
        raise


def run(command: Callable[[Sequence[str]], object]) -> NoReturn:
    """Runs a command on this process's arguments, and exits with its status."""
    children.hide_arguments()
    logs.to_stderr()

    def explain(error: ChorusError) -> None:
        logs.to_files_only(str(error))
        print(f"Error: {error}", file=sys.stderr)

    children.run_and_exit(lambda: command(sys.argv[1:]), explain)
