"""The progress of a training loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pl_qtsne.progress import showing


@contextmanager
def progress_bar(
    n_steps: int, verbose: bool | str, n_done: int = 0
) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each step's KL. True shows the bar at once, False never."""
    with showing("Training", verbose, n_steps, n_done) as task:

        def report(kl: float) -> None:
            task.done, task.detail = task.done + 1, f"KL {kl:.3f}"

        yield report
