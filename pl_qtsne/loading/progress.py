"""A progress bar that appears only once the work has proved to be long."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, ProgressColumn

_PATIENCE_SECONDS = 2.0


@contextmanager
def delayed_progress(verbose: bool | str, *columns: str | ProgressColumn) -> Iterator[Progress]:
    """Yield a display on stderr. True shows it at once, "auto" after two seconds, False never."""
    bar = Progress(
        *columns,
        console=Console(stderr=True),
        redirect_stdout=False,
        # Bars that overlap on several threads would not put sys.stderr back.
        redirect_stderr=threading.current_thread() is threading.main_thread(),
    )
    timer = threading.Timer(_PATIENCE_SECONDS, bar.start)
    if verbose == "auto":
        timer.start()
    elif verbose:
        bar.start()
    try:
        yield bar
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        if bar.live.is_started:
            bar.stop()
