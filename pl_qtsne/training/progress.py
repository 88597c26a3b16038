"""A progress bar that appears only once a fit has proved to be long."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_PATIENCE_SECONDS = 2.0


@contextmanager
def progress_bar(
    n_steps: int, verbose: bool | str, n_done: int = 0
) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each step's KL. True shows the bar at once, False never."""
    bar = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
        # Bars that overlap on several threads would not put sys.stderr back.
        redirect_stderr=threading.current_thread() is threading.main_thread(),
    )
    task = bar.add_task("Training", total=n_steps, completed=n_done)
    # A timer, since the first step alone can take minutes on a slow device.
    timer = threading.Timer(_PATIENCE_SECONDS, bar.start)
    if verbose == "auto":
        timer.start()
    elif verbose:
        bar.start()
    try:
        yield lambda kl: bar.update(task, advance=1, description=f"Training, KL {kl:.3f}")
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        if bar.live.is_started:
            bar.stop()
