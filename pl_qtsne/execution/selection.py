"""From a device name or instance to a runner, without ever reaching a paid machine by accident."""

import difflib
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
import pennylane as qp
from pennylane.devices import Device

from pl_qtsne.backends.config import Config, names_a_config, shipped_configs
from pl_qtsne.errors import InputError, require_flag
from pl_qtsne.execution.native import NativeRunner
from pl_qtsne.execution.runner import Runner
from pl_qtsne.execution.stock import StockRunner, is_from_qiskit
from pl_qtsne.plugins.qubit import NAME, QubitDevice
from pl_qtsne.runs.ledger import no_budget
from pl_qtsne.simulator.simulation import require_room_for

_SEEDED = ("default.qubit", "default.mixed", "reference.qubit", "lightning.qubit")
LOCAL_DEVICES = (
    NAME,
    *_SEEDED,
    *("default.tensor", "lightning.gpu", "lightning.kokkos", "qiskit.aer", "qiskit.basicsim"),
)
_REMOTE = "qiskit.remote"
_QISKIT = "qtsne.qiskit"
# What may change between two tries of a run without changing what is measured.
_NOT_DEFINING = {"format_version", "description", "mode", "limits"}
_NOT_DEFINING |= {"plan", "instance", "account", "budget"}


class Choice(NamedTuple):
    """A user's device: a `QiskitDevice` if `is_qiskit`, and else any other device or its name."""

    device: Any
    is_paid: bool
    is_qiskit: bool = False

    @property
    def name(self) -> str:
        if self.is_qiskit:
            return self.device.config.backend
        return self.device if isinstance(self.device, str) else self.device.name

    def refusal(self) -> InputError:
        """Why a paid device gets nothing without a budget."""
        if self.is_qiskit:
            return no_budget(f"{self.name} is a real backend", may_be_free=False)
        what = f"The device {self.name!r} is not known to be a local simulator"
        return no_budget(what, may_be_free=True)

    def identity(self) -> list[Any]:
        """What tells this device's results from another's."""
        if isinstance(self.device, str):
            return [self.device]
        device = getattr(self.device, "target_device", self.device)
        if self.is_qiskit:
            backend, settings = (
                device.given_backend,
                device.config.model_dump(exclude=_NOT_DEFINING, exclude_defaults=True),
            )
        else:
            backend = device.backend if is_from_qiskit(device) else None
            public = {key: value for key, value in vars(device).items() if key[0] != "_"}
            settings = {k: v for k, v in public.items() if isinstance(v, str | int | float)}
        noise = getattr(getattr(backend, "options", None), "noise_model", None)
        errors = [] if noise is None else noise.to_dict()["errors"]
        # Each error has an id, which is random.
        errors = [{key: value for key, value in error.items() if key != "id"} for error in errors]
        shots = self.device.shots.total_shots
        return [self.name, getattr(backend, "name", None), shots, settings, errors]


def choose(device: Any, assume_local: bool = False) -> Choice:
    """Make sense of a user's `device`. Nothing is contacted.

    A real IBM backend always goes through `qtsne.qiskit`, whichever device it came in. Stock
    devices send a job for each circuit, with no id to find it by and no time limit.
    """
    assume_local = require_flag("assume_local", assume_local)
    if isinstance(device, str) and device in LOCAL_DEVICES:
        _require_installed(device)
        return Choice(device, is_paid=False)
    if names_a_config(device):
        return _on_qiskit(hardware_config=device)
    if isinstance(device, str):
        plugin, _, backend = device.partition(":")
        if plugin == _QISKIT:
            return _on_qiskit(backend=backend or None)
        if plugin == _REMOTE:
            return _remote_by_name(backend or ("aer" if assume_local else None))
        _require_installed(device)
        return Choice(device, is_paid=not assume_local)
    if isinstance(device, qp.devices.LegacyDevice) and not isinstance(device, Device):
        device = qp.devices.LegacyDeviceFacade(device)
    if not isinstance(device, Device):
        raise InputError(
            f"device must be a PennyLane device or its name, or a hardware config, but it is "
            f"{device!r}."
        )
    if device.name == _QISKIT:
        return _of_qiskit_device(device)
    if not is_from_qiskit(device):
        return Choice(device, is_paid=not (assume_local or device.name in LOCAL_DEVICES))

    from qiskit_ibm_runtime import IBMBackend

    from pl_qtsne.backends.fake.backends import is_local_backend

    stock: Any = getattr(device, "target_device", device)  # even qiskit.aer accepts a real backend
    if isinstance(stock.backend, IBMBackend):
        shots = device.shots.total_shots
        return _on_qiskit(backend=stock.backend, **{"shots": shots} if shots else {})
    return Choice(device, is_paid=not (assume_local or is_local_backend(stock.backend)))


def plain_runner(
    choice: Choice,
    n_wires: int,
    rng: np.random.Generator,
    prefer_exact: bool,
    executor: Executor | None,
) -> Runner:
    """The runner for a model of `n_wires` qubits. Shots are drawn from `rng` where we can."""
    device, name = choice.device, choice.name
    if name in LOCAL_DEVICES and name not in (NAME, "default.tensor"):  # ours goes by light cones
        require_room_for(2 * n_wires if name == "default.mixed" else n_wires, n_states=2)
    if isinstance(device, str):
        options: dict[str, Any] = {}
        if device in (NAME, *_SEEDED):
            options["seed"] = int(rng.integers(1, 2**31))
        if device == "qiskit.aer" and prefer_exact:
            options["method"] = "statevector"
        if device.startswith(f"{_REMOTE}:"):
            from pl_qtsne.backends.fake.backends import local_backend

            device, options["backend"] = _REMOTE, local_backend(device.partition(":")[2])
        device = qp.device(device, wires=n_wires, **options)
    if device.wires is not None and len(device.wires) < n_wires:
        raise InputError(
            f"The circuit has {n_wires} qubits, but the device has {len(device.wires)} wires. "
            "Give it more wires, or pass its name."
        )
    if is_from_qiskit(device):
        from pl_qtsne.execution.remote import RemoteRunner, is_stock_remote

        if is_stock_remote(device):
            return RemoteRunner(device, rng)
    if isinstance(device, QubitDevice):
        return NativeRunner(device, rng, executor)
    return StockRunner(device, rng)


def _on_qiskit(**keywords: Any) -> Choice:
    from pl_qtsne.plugins.qiskit_device import QiskitDevice  # Qiskit is slow to import

    return _of_qiskit_device(QiskitDevice(seed=0, **keywords))


def _of_qiskit_device(device: Any) -> Choice:
    """One that was given an executor leaves the paying to it."""
    is_paid = not device.is_local and device._given_executor is None
    return Choice(device, is_paid, is_qiskit=True)


def _remote_by_name(backend: str | None) -> Choice:
    """The stock device on a simulator, and ours on a QPU: by default that of the Open plan."""
    if backend is None:
        return _on_qiskit(hardware_config="ibm_open_plan")
    if not Config(backend=backend).is_local:
        return _on_qiskit(backend=backend)

    from pl_qtsne.backends.fake.backends import local_backend

    _require_installed(_REMOTE)
    local_backend(backend)
    return Choice(f"{_REMOTE}:{backend}", is_paid=False)


def _require_installed(name: str) -> None:
    if name in qp.plugin_devices:
        return
    if name in ("qiskit.aer", "qiskit.basicsim", _REMOTE):
        raise InputError(
            f"The device {name!r} needs the qiskit extra: run pip install '.[qiskit]' in the "
            "pl_qtsne folder."
        )
    installed = [known for known in LOCAL_DEVICES if known in qp.plugin_devices]
    close = difflib.get_close_matches(name.lower(), [*installed, *shipped_configs()], n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(
        f"Unknown device {name!r}.{hint} Installed simulators: {', '.join(installed)}. Hardware "
        f"configs: {', '.join(shipped_configs())}."
    )
