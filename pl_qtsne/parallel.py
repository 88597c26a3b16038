"""An ordered `map` over any `concurrent.futures.Executor`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import numpy as np

from pl_qtsne.errors import InputError
from pl_qtsne.progress import silenced

Task = TypeVar("Task")
Result = TypeVar("Result")

IN_FLIGHT = 64
_SECONDS_TO_CONNECT = 10


def parallel_map(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    executor: Executor | None,
    in_flight: int = IN_FLIGHT,
) -> Iterator[Result]:
    """`map(function, tasks)`, on the executor if there is one.

    At most `in_flight` tasks are drawn ahead of the result that is awaited, which bounds the
    memory. The function and the tasks must pickle, and a task may be run twice.
    """
    if (executor := require_executor(executor)) is None:
        yield from map(function, tasks)
        return
    waiting: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            # As a partial, since Dask takes apart the tuples and dataclasses among its arguments.
            waiting.append(executor.submit(partial(_silently, function, task)))
            if len(waiting) >= in_flight:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


def seeded_map(
    function: Callable[[Task, np.random.Generator], Result],
    tasks: Iterable[Task],
    rng: np.random.Generator,
    executor: Executor | None,
) -> Iterator[Result]:
    """`parallel_map` of `function(task, generator)`, with a generator for each task position.

    It draws from `rng` once, at the call, however many tasks there are.
    """
    root = rng.integers(2**63, size=2).tolist()
    return parallel_map(partial(_with_generator, function, root), enumerate(tasks), executor)


def require_executor(executor: object) -> Executor | None:
    """Return `executor` if it is one or None, and refuse it otherwise."""
    if executor is None or isinstance(executor, Executor):
        return executor
    raise InputError(
        f"executor must be None or a concurrent.futures.Executor, but it is {executor!r}. For a "
        "Dask client, pass client.get_executor()."
    )


@contextmanager
def cluster_executor(address: str | None) -> Iterator[Executor | None]:
    """The executor of the Dask scheduler at `address`, or None without an address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "A Dask scheduler needs the dask extra: run pip install '.[dask]' in the pl_qtsne "
            "folder."
        ) from None
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Pass the address that "
            "`dask scheduler` prints, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        if not client.nthreads():  # tasks would wait for ever
            raise InputError(
                f"The Dask scheduler at {address!r} has no workers. Start some with "
                f"`dask worker {address}`."
            )
        yield client.get_executor(pure=False)


def _silently(function: Callable[[Task], Result], task: Task) -> Result:
    """Only the caller shows progress, and not its workers."""
    with silenced():
        return function(task)


def _with_generator(
    function: Callable[[Task, np.random.Generator], Result],
    root: list[int],
    numbered: tuple[int, Task],
) -> Result:
    position, task = numbered
    return function(task, np.random.default_rng([*root, position]))
