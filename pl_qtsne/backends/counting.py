"""Executors that count what a QPU would be asked for, and then simulate it or do nothing."""

from collections.abc import Callable, Sequence
from typing import Any

from qiskit.providers import BackendV2

from pl_qtsne.backends.config import Config
from pl_qtsne.backends.cost import Tariff, Workload
from pl_qtsne.backends.pubs import Counts, Executor, Pub
from pl_qtsne.runs.run import Run


class CountingExecutor:
    """Charges each call to the current run. Without an `inner` executor, it is a dry run."""

    def __init__(
        self, backend: BackendV2, config: Config, run: Callable[[], Run], inner: Executor | None
    ) -> None:
        self.backend, self._current_run, self._inner = backend, run, inner
        self._tariff = Tariff(backend.target, config)

    def run(self, pubs: Sequence[Pub]) -> list[Counts]:
        self._current_run().charge(Workload(pubs, self._tariff).total())
        return list(map(Counts.blank, pubs)) if self._inner is None else self._inner.run(pubs)

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        return self._current_run().remember(key, compute)
