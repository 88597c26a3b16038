"""A user's choice of device and shots, for circuits whose width is not yet known."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pl_qtsne.circuits.batch import Batch
from pl_qtsne.circuits.overlap_tests import Verdict
from pl_qtsne.errors import require_count
from pl_qtsne.execution.context import Venue
from pl_qtsne.execution.metering import Forwarding
from pl_qtsne.execution.native import NativeRunner
from pl_qtsne.execution.runner import Runner
from pl_qtsne.plugins.qubit import NAME

DEFAULT_SHOTS = 1024
MAX_SHOTS = 10**9


class Connection:
    """Makes a runner for each width. A device that only samples gets `default_shots`.

    Args:
        device: A `Venue`, or what a user may pass as a device, which then has no budget.
        n_wires: The width for which the device is checked at once.
        prefer_exact: Whether "qiskit.aer" without shots means Aer's state-vector backend.
    """

    def __init__(
        self,
        device: Any = NAME,
        shots: int | None = None,
        assume_local: bool = False,
        rng: np.random.Generator | None = None,
        *,
        n_wires: int = 1,
        default_shots: int = DEFAULT_SHOTS,
        prefer_exact: bool = False,
    ) -> None:
        self.shots = require_shots("shots", shots)
        self.venue = device if isinstance(device, Venue) else Venue(device, assume_local)
        self._rng, self._prefer_exact = rng or np.random.default_rng(0), prefer_exact and not shots
        self._runners: dict[int, Runner] = {}
        self.packs = False  # whether a chip runs every batch on many copies of its circuit
        runner = self.runner(n_wires)
        if self.shots is None and runner.only_samples:
            self.shots = runner.default_shots or default_shots
        self.is_native = isinstance(getattr(runner, "inner", None), NativeRunner)

    @property
    def simulates_exactly(self) -> bool:
        """Whether this is our own simulator without shots, which may then take any shortcut."""
        return self.is_native and self.shots is None

    def runner(self, n_wires: int) -> Runner:
        width = 0 if self.venue.choice.is_qiskit else n_wires  # there, one serves every width
        if width not in self._runners:
            self._runners[width] = self.venue.runner(n_wires, self._rng, self._prefer_exact)
        runner = self._runners[width]
        return _Packing(runner) if self.packs and self.venue.choice.is_qiskit else runner

    def runner_of_qnodes(self, n_wires: int) -> Runner:
        """A runner whose device may be handed to the user."""
        self.venue.require_metered_qnodes()
        return self.runner(n_wires)

    def __getstate__(self) -> dict[str, Any]:
        """Without the runners, whose devices may hold a job's threads, or IBM's token."""
        return vars(self) | {"_runners": {}}


class _Packing(Forwarding):
    """Lets each row of a batch without bundles go to any copies."""

    def run(self, batch: Batch) -> np.ndarray:
        return self.inner.run(_bundled(batch))

    def mean_verdicts(self, tests: Sequence[tuple[Batch, Verdict]]) -> list[np.ndarray]:
        return self.inner.mean_verdicts([(_bundled(batch), verdict) for batch, verdict in tests])


def _bundled(batch: Batch) -> Batch:
    return replace(batch, bundles=np.arange(len(batch))) if batch.bundles is None else batch


def require_shots(name: str, value: int | None) -> int | None:
    """Return `value` if it is None or a number of shots, and refuse it otherwise."""
    return None if value is None else require_count(name, value, highest=MAX_SHOTS)
