"""Executors that count what a QPU would be asked for, and then simulate it or do nothing."""

from collections.abc import Callable, Sequence
from typing import Any

from qiskit.providers import BackendV2

from pl_qtsne.backends.config import Config
from pl_qtsne.backends.cost import JobSplitter, QPUCostModel
from pl_qtsne.backends.pubs import Counts, Pub, PubRunner
from pl_qtsne.runs.run import Run


class CountingPubRunner:
    """Charges each call to the current run. Without an `inner` pub_runner, it is a dry run."""

    def __init__(
        self, backend: BackendV2, config: Config, run: Callable[[], Run], inner: PubRunner | None
    ) -> None:
        self.backend, self._current_run, self._inner = backend, run, inner
        self._cost_model = QPUCostModel(backend.target, config)

    def run(self, pubs: Sequence[Pub]) -> list[Counts]:
        self._current_run().charge(JobSplitter(pubs, self._cost_model).total())
        return list(map(Counts.blank, pubs)) if self._inner is None else self._inner.run(pubs)

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        return self._current_run().remember(key, compute)
