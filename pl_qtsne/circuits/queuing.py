"""A stack of PennyLane recording contexts for each thread.

PennyLane keeps one stack for the process. An operator that is made on one thread then lands in
the circuit that another is recording, and `stop_recording` takes that circuit off the stack, so
that its lock is never released. Any PennyLane call may make operators, so no lock round our own
calls would be enough.
"""

import threading
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import pennylane as qp


class _Stack(threading.local):
    def __init__(self) -> None:
        self.queues: list[Any] = []


def record_per_thread() -> None:
    """Give each thread its own stack. A program with one thread sees no change."""
    manager, stack = qp.QueuingManager, _Stack()
    stack.queues = manager._active_contexts  # this thread may be recording already
    manager._thread_stack = stack
    manager.add_active_queue = staticmethod(lambda queue: stack.queues.append(queue))
    manager.remove_active_queue = staticmethod(lambda: stack.queues.pop())
    manager.recording = staticmethod(lambda: bool(stack.queues))
    manager.active_context = staticmethod(lambda: stack.queues[-1] if stack.queues else None)
    # PennyLane's functions that are decorated with it already hold the function object.
    manager.stop_recording.__wrapped__.__code__ = _stop_recording.__code__
    # The locks guarded the shared stack. A forked child could inherit one that is held.
    no_lock = SimpleNamespace(acquire=lambda: True, release=lambda: None)
    qp.queuing.AnnotatedQueue._lock = qp.tape.QuantumTape._lock = no_lock


def _stop_recording(manager: Any) -> Iterator[None]:
    """It runs with PennyLane's globals, so it must use none of this module's."""
    stack = manager._thread_stack
    outer, stack.queues = stack.queues, []
    try:
        yield
    finally:
        stack.queues = outer
