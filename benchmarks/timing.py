"""What the benchmarks share."""

import math
import statistics
import time
from collections.abc import Callable, Iterable


def median_seconds(
    task: Callable[[], object], budget: float = 2.0, is_warm: bool = False, lost: float = math.inf
) -> float:
    """The median time of `task` over at least 3 calls, after an untimed one unless it is warm.

    A first call that takes longer than `lost` is not repeated.
    """
    if not is_warm:
        task()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        task()
        times.append(time.perf_counter() - start)
        if times[0] > lost:
            break
    time.sleep(min(0.3, budget))  # lets another library's threads stop spinning before the next
    return statistics.median(times)


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def print_header(*names: str) -> None:
    print()
    print_row(names)
    print("|" + "---|" * len(names))


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
