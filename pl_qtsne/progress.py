"""Progress on stderr, for any step that has proved to be long.

The open steps of all threads share one display. On a terminal or in a notebook each has a bar,
and a file or a pipe gets a plain line now and then.
"""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, TypeVar

Item = TypeVar("Item")

_PATIENCE_SECONDS = 2.0
_SECONDS_PER_FRAME, _SECONDS_PER_LINE = 0.2, 30.0

_is_silent = ContextVar("is_silent", default=False)


@dataclass(eq=False)
class Task:
    """A step's state. Its owner updates `done` and `detail`, which costs nothing."""

    name: str
    total: int | None
    done: int
    patience: float
    detail: str = ""
    start: float = field(default_factory=monotonic)

    @property
    def seconds(self) -> float:
        return monotonic() - self.start

    def __str__(self) -> str:
        count = f"{self.done:,}/{self.total:,}" if self.total else ""
        return ", ".join(filter(None, [self.name, self.detail, count, f"{self.seconds:.0f} s"]))


@contextmanager
def silenced(silent: bool = True) -> Iterator[None]:
    """Show no step of this block, whatever its own `verbose` is."""
    token = _is_silent.set(silent or _is_silent.get())
    try:
        yield
    finally:
        _is_silent.reset(token)


@contextmanager
def showing(
    name: str, verbose: bool | str = "auto", total: int | None = None, done: int = 0
) -> Iterator[Task]:
    """Show a block as a step: after two seconds if "auto", and at once if True.

    False also silences the steps inside it.
    """
    task = Task(name, total, done, _PATIENCE_SECONDS if verbose == "auto" else 0.0)
    with silenced(not verbose), _DISPLAY.holding(task):
        yield task


def showing_if_long(name: str, verbose: bool | str) -> AbstractContextManager[Task]:
    """`showing` for a whole call, which even `verbose=True` shows only after two seconds."""
    return showing(name, "auto" if verbose else False)


def tracked(items: Iterable[Item], name: str, total: int) -> Iterator[Item]:
    """`items`, as a step that counts them."""
    with _DISPLAY.holding(task := Task(name, total, 0, _PATIENCE_SECONDS)):
        for item in items:
            yield item
            task.done += 1


class _Display:
    """The open steps. A thread draws them, since one item of a step can take minutes."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Start afresh. A forked child must, as it may inherit the lock from another thread."""
        self._lock = threading.RLock()  # the garbage collector may close a `tracked` at any time
        self._open: list[Task] = []
        self._stop = threading.Event()
        self._logged: dict[str, Task] = {}
        self._logged_at = 0.0
        self._live: Any = None

    @contextmanager
    def holding(self, task: Task) -> Iterator[None]:
        if _is_silent.get():
            yield
            return
        with self._lock:
            if not self._open:
                self._stop, self._logged = threading.Event(), {}
                threading.Thread(target=self._animate, args=[self._stop], daemon=True).start()
            self._open.append(task)
            if not task.patience:
                self._draw()
        try:
            yield
        finally:
            with self._lock:
                self._close(task)

    def _animate(self, stop: threading.Event) -> None:
        while not stop.wait(_SECONDS_PER_FRAME):
            with self._lock:
                self._draw()

    def _draw(self) -> None:
        due = [task for task in self._open if task.seconds >= task.patience]
        if due and (self._live or _is_interactive()):
            self._draw_bars(due)
        elif due:
            self._log(due)
        elif self._live:
            self._live.stop()
            self._live = None

    def _draw_bars(self, due: list[Task]) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        if self._live is None:
            # What is printed to stderr meanwhile goes above the bars.
            options: dict[str, Any] = {"auto_refresh": False, "redirect_stdout": False}
            self._live = Live(console=Console(stderr=True), transient=True, **options)
            self._live.start()
        table = Table.grid(padding=(0, 1))
        for task in due:
            self._logged.setdefault(task.name, task)
            table.add_row(ProgressBar(task.total, task.done, width=24), Text(str(task)))
        self._live.update(table, refresh=True)

    def _log(self, due: list[Task]) -> None:
        """A line when a kind of step first proves to be long, and then one at intervals."""
        new = {task.name: task for task in due if task.name not in self._logged}
        interval = max(_SECONDS_PER_LINE, due[0].seconds / 4)  # a queue can take all night
        if new or monotonic() - self._logged_at >= interval:
            self._logged, self._logged_at = self._logged | new, monotonic()
            print(" > ".join(map(str, due)), file=sys.stderr, flush=True)

    def _close(self, task: Task) -> None:
        self._open = [other for other in self._open if other is not task]
        if not self._open:
            self._stop.set()
        if self._live:
            self._draw()
        if task.total and self._logged.get(task.name) is task:
            print(task, file=sys.stderr, flush=True)


def _is_interactive() -> bool:
    from rich.console import Console

    # FORCE_COLOR makes rich take a file for a terminal.
    console = Console(stderr=True)
    return console.is_jupyter or (console.file.isatty() and not console.is_dumb_terminal)


_DISPLAY = _Display()
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_DISPLAY.reset)
