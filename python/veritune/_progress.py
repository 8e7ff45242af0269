"""Shows where tuning stands: on one line of a terminal, in a log, or in a notebook."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from veritune._errors import InputError
from veritune._notebook import progress_bar

_BAR_WIDTH = 20


@dataclass(frozen=True)
class TuneProgress:
    """Where tuning stands. A latency is the sum of the kernels' seconds, or 0 until measured.

    `fraction` is how much of the budget is spent, from 0 to 1. `earlier_trials` were in the record
    store already. `rejected` counts the schedules that failed their check, by verdict.
    """

    seconds: float
    fraction: float
    trials: int
    earlier_trials: int
    rejected: dict[str, int]
    initial_latency: float
    latency: float


Progress = Callable[[TuneProgress], object] | bool | None


def latencies(progress: TuneProgress) -> str:
    return f"{progress.initial_latency * 1e3:.3g} -> {progress.latency * 1e3:.3g} ms"


def rejections(progress: TuneProgress) -> str:
    return ", ".join(f"{count} as {why}" for why, count in progress.rejected.items()) or "none"


def _state(progress: TuneProgress) -> str:
    if progress.initial_latency == 0:
        return f"{progress.seconds:3.0f} s  checking the first schedules"
    return (
        f"{progress.seconds:3.0f} s  {progress.trials} trials, {latencies(progress)}, "
        f"rejected {rejections(progress)}"
    )


def _line(progress: TuneProgress) -> str:
    return f"[{'#' * int(progress.fraction * _BAR_WIDTH):.<{_BAR_WIDTH}}] {_state(progress)}"


def _in_notebook() -> bool:
    """IPython in a terminal has no kernel, and cannot update a display."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class _Display:
    def __init__(self) -> None:
        self._in_notebook = _in_notebook()
        self._on_terminal = not self._in_notebook and sys.stderr is not None and sys.stderr.isatty()
        self._interval = 0.25 if self._in_notebook or self._on_terminal else 10
        self._next = 0.0
        self._pending: TuneProgress | None = None
        self._handle: Any = None

    def __call__(self, progress: TuneProgress) -> None:
        self._pending = progress
        if progress.seconds >= self._next:
            self._next = progress.seconds + self._interval
            self._draw()

    def _draw(self) -> None:
        progress, self._pending = self._pending, None
        if progress is None:
            return
        if self._in_notebook:
            bar = progress_bar(progress.fraction, _state(progress))
            bundle = {"text/plain": _line(progress), "text/html": bar}
            if self._handle is None:
                display = sys.modules["IPython.display"].display
                self._handle = display(bundle, raw=True, display_id=True)
            else:
                self._handle.update(bundle, raw=True)
        elif self._on_terminal:
            # A line that wrapped could not be rewritten.
            line = _line(progress)[: shutil.get_terminal_size().columns - 1]
            print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)
        else:
            print(_line(progress), file=sys.stderr, flush=True)

    def close(self) -> None:
        self._draw()
        if self._on_terminal and self._next > 0:
            print(file=sys.stderr, flush=True)


class Watcher:
    """Hands progress to the caller's function or to a display, as `tune`'s `progress` asks."""

    def __init__(self, progress: Progress) -> None:
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise InputError(f"progress must be True, False or a function, not {progress!r:.60}")
        is_shown = progress is True or (progress is None and _in_notebook())
        self._display = _Display() if is_shown else None
        self._function = progress if callable(progress) else self._display

    def __call__(self, fields: dict[str, Any]) -> None:
        if self._function is not None:
            self._function(TuneProgress(**fields))

    def close(self, fields: dict[str, Any] | None) -> None:
        """Leave the display at how tuning ended, or else at where it was interrupted."""
        if self._display is not None:
            if fields is not None:
                self._display(replace(TuneProgress(**fields), fraction=1.0))
            self._display.close()
