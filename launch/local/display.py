"""A run's progress on the terminal: one live panel, or plain lines when piped."""

import contextlib
import sys
import time
from collections.abc import Iterator, Mapping

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from common import flows
from common.config.experiment import Experiment
from common.config.sections import Stop
from common.process.clocks import Every
from common.storage import metric_rows
from common.storage.run_folder import RunFolder

_SMOOTHING = 0.3
_RATES = ("env_steps_per_second", "train_steps_per_second")


class _Follower:
    """The latest value of each metric, from the rows that the learner appends."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._offset = self._size()
        self.latest: dict[str, float] = {}

    def _size(self) -> int:
        with contextlib.suppress(OSError):
            return self._folder.metrics.stat().st_size
        return 0

    def read(self) -> bool:
        """Says whether there was a new row."""
        # A learner that resumes cuts the file back to its checkpoint.
        self._offset = min(self._offset, size := self._size())
        if size == self._offset:
            return False
        whole = newline = b""
        with contextlib.suppress(OSError), open(self._folder.metrics, "rb") as file:
            file.seek(self._offset)
            whole, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(whole) + len(newline)
        for row in metric_rows.parse(whole.splitlines()):
            with contextlib.suppress(KeyError):
                for name in _RATES:
                    if self.latest.get("train_steps"):
                        row[name] += (1 - _SMOOTHING) * (self.latest[name] - row[name])
                if "eval_return" in row:
                    row.setdefault("eval_cut_episodes", 0)
                if "logged_return" in row:  # The newest policy may have no estimate.
                    self.latest.pop("estimated_return", None)
                self.latest |= row
        return bool(self.latest and whole)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60} h {minutes % 60} min"


def amount(value: float) -> str:
    if 0 < abs(value) < 0.1:
        return f"{value:.2g}"
    return f"{value:,.{2 if abs(value) < 1 else 1}f}"


def seconds_left(stop: Stop, latest: Mapping[str, float]) -> float | None:
    """Until the nearest limit, at the present rates."""
    times = [] if stop.seconds is None else [stop.seconds - latest["wall_seconds"]]
    for name in ("env_steps", "train_steps"):
        limit, rate = getattr(stop, name), latest[f"{name}_per_second"]
        if limit is not None and rate > 0:
            times.append((limit - latest[name]) / rate)
    if stop.episodes is not None and latest.get("episodes"):
        times.append(latest["wall_seconds"] * (stop.episodes / latest["episodes"] - 1))
    return max(0.0, min(times)) if times else None


def _fields(experiment: Experiment, latest: Mapping[str, float]) -> dict[str, str]:
    config, stop = experiment.config, experiment.config.stop

    def score(name: str) -> str:
        return amount(latest[name]) if name in latest else "-"

    goal = "" if stop.eval_return is None else f", goal {stop.eval_return:g}"
    cut = ", cut off" if latest.get("eval_cut_episodes") else ""
    ended = "episode_return" in latest or "reward_per_step" not in latest
    cost, left = score(f"eval_info/{config.env.cost_sum}"), seconds_left(stop, latest)
    at_most = "" if stop.eval_return is None else "at most "
    fields = {
        "steps": f"{latest['env_steps']:,} ({latest['env_steps_per_second']:,.0f}/s)",
        "updates": f"{latest['train_steps']:,} ({latest['train_steps_per_second']:,.0f}/s)",
        "return": score("episode_return") if ended else f"{latest['reward_per_step']:.3g} a step",
        "eval": f"{score('eval_return')}{cut} (best {score('best_eval_return')}{goal})",
        "cost": f"{cost} (limit {config.env.cost_limit or 0:g})",
        "estimate": f"{score('estimated_return')} (logs {score('logged_return')})",
        "time": duration(latest["wall_seconds"])
        + ("" if left is None else f", {at_most}{duration(left)} left"),
    }
    unused = ["estimate"] * (not (config.dataset.uri and config.dataset.held_out))
    unused += ["cost"] * (not config.env.cost_key)
    if not flows.of(experiment).collects:
        unused += ["steps", "return", *["eval"] * (not config.eval.episodes)]
    return {name: text for name, text in fields.items() if name not in unused}


class Display:
    def __init__(self, folder: RunFolder, experiment: Experiment, live: Live | None) -> None:
        self._experiment, self._stop, self._live = experiment, experiment.config.stop, live
        self._follower = _Follower(folder)
        self._refresh = Every(0.1)
        self._began = self._printed = time.monotonic()
        self.furthest_train_steps = 0

    def say(self, message: str) -> None:
        with contextlib.suppress(OSError):  # A closed terminal must not stop the clean-up.
            if self._live is not None:
                self._live.console.print(Text(message, "yellow"), soft_wrap=True)
            else:
                print(message, file=sys.stderr, flush=True)

    def update(self) -> None:
        if not self._refresh.due() or not self._follower.read():
            return
        latest, now = self._follower.latest, time.monotonic()
        self.furthest_train_steps = max(self.furthest_train_steps, int(latest["train_steps"]))
        fields = _fields(self._experiment, latest)
        with contextlib.suppress(OSError):
            if self._live is not None:
                self._live.update(self._panel(fields, latest), refresh=True)
            elif now - self._printed >= min(60.0, max(1.0, (now - self._began) / 20)):
                self._printed = now
                print(" | ".join(f"{name} {text}" for name, text in fields.items()), flush=True)

    def _panel(self, fields: Mapping[str, str], latest: Mapping[str, float]) -> RenderableType:
        table = Table.grid(padding=(0, 2))
        for name, text in fields.items():
            table.add_row(Text(name, "bold"), text)
        left = seconds_left(self._stop, latest)
        if left is None:
            return table
        spent = latest["wall_seconds"]
        return Group(table, ProgressBar(total=spent + left, completed=spent, width=50), "")


@contextlib.contextmanager
def create(folder: RunFolder, experiment: Experiment) -> Iterator[Display]:
    console = Console(highlight=False)
    if not sys.stdout.isatty() or console.is_dumb_terminal:
        yield Display(folder, experiment, None)
        return
    # No refresh thread, and no redirected streams: the launcher forks.
    options = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False}
    with Live("Compiling...", console=console, transient=True, **options) as live:  # type: ignore[arg-type]
        live.refresh()
        yield Display(folder, experiment, live)
