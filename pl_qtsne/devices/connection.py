"""A user's choice of device and shots, for circuits whose width is not yet known."""

import numpy as np
from pennylane.devices import Device

from pl_qtsne.devices.native import NativeRunner
from pl_qtsne.devices.qubit import NAME
from pl_qtsne.devices.runner import Runner
from pl_qtsne.devices.selection import runner_for
from pl_qtsne.errors import require_count, require_flag

DEFAULT_SHOTS = 1024
MAX_SHOTS = 10**9


class Connection:
    """Makes a runner for each width. A device that only samples gets `default_shots`.

    Args:
        n_wires: The width for which the device is checked at once.
        prefer_exact: Whether "qiskit.aer" without shots means Aer's state-vector backend.
    """

    def __init__(
        self,
        device: str | Device = NAME,
        shots: int | None = None,
        assume_local: bool = False,
        rng: np.random.Generator | None = None,
        *,
        n_wires: int = 1,
        default_shots: int = DEFAULT_SHOTS,
        prefer_exact: bool = False,
    ) -> None:
        self.shots = require_shots("shots", shots)
        self._device, self._rng = device, rng or np.random.default_rng(0)
        self._options = (require_flag("assume_local", assume_local), prefer_exact and not shots)
        self._runners: dict[int, Runner] = {}
        runner = self.runner(n_wires)
        if self.shots is None and runner.only_samples:
            self.shots = runner.device.shots.total_shots or default_shots
        self.is_native = isinstance(runner, NativeRunner)

    @property
    def simulates_exactly(self) -> bool:
        """Whether this is our own simulator without shots, which may then take any shortcut."""
        return self.is_native and self.shots is None

    def runner(self, n_wires: int) -> Runner:
        if n_wires not in self._runners:
            self._runners[n_wires] = runner_for(self._device, n_wires, self._rng, *self._options)
        return self._runners[n_wires]


def require_shots(name: str, value: int | None) -> int | None:
    """Return `value` if it is None or a number of shots, and refuse it otherwise."""
    return None if value is None else require_count(name, value, highest=MAX_SHOTS)
