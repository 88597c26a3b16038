"""From a device name or instance to a runner, without ever reaching a paid machine by accident."""

import difflib
from typing import Any

import numpy as np
import pennylane as qp
from pennylane.devices import Device

from pl_qtsne.devices.native import NativeRunner
from pl_qtsne.devices.qubit import NAME, QubitDevice
from pl_qtsne.devices.runner import Runner
from pl_qtsne.devices.simulator.simulation import require_room_for
from pl_qtsne.devices.stock import StockRunner, is_from_qiskit
from pl_qtsne.errors import InputError

_SEEDED = ("default.qubit", "default.mixed", "reference.qubit", "lightning.qubit")
LOCAL_DEVICES = (
    NAME,
    *_SEEDED,
    *("default.tensor", "lightning.gpu", "lightning.kokkos", "qiskit.aer", "qiskit.basicsim"),
)
_LOCAL_QISKIT_BACKENDS = (
    "qiskit_aer.",
    "qiskit.providers.basic_provider.",
    "qiskit.providers.fake_provider.",
    "qiskit_ibm_runtime.fake_provider.",
)


def runner_for(
    device: str | Device,
    n_wires: int,
    rng: np.random.Generator,
    assume_local: bool = False,
    prefer_exact: bool = False,
) -> Runner:
    """The runner for a model of `n_wires` qubits. Shots are drawn from `rng` where we can."""
    if isinstance(device, qp.devices.LegacyDevice) and not isinstance(device, Device):
        device = qp.devices.LegacyDeviceFacade(device)
    if isinstance(device, str):
        _require_installed(device)
    elif not isinstance(device, Device):
        raise InputError(f"device must be a PennyLane device or its name, but it is {device!r}.")
    name = device if isinstance(device, str) else device.name
    local = _is_local(device)
    if not (local or assume_local):
        raise InputError(
            f"The device {name!r} is not known to be a local simulator, and one fit can run "
            "millions of circuits, so nothing was sent to it. If it costs you nothing, pass "
            "assume_local=True."
        )
    if local and name != "default.tensor":
        require_room_for(2 * n_wires if name == "default.mixed" else n_wires, n_states=2)
    if isinstance(device, str):
        options: dict[str, Any] = {}
        if device in (NAME, *_SEEDED):
            options["seed"] = int(rng.integers(1, 2**31))
        if device == "qiskit.aer" and prefer_exact:
            options["method"] = "statevector"
        device = qp.device(device, wires=n_wires, **options)
    assert not isinstance(device, str)
    if device.wires is not None and len(device.wires) < n_wires:
        raise InputError(
            f"The circuit has {n_wires} qubits, but the device has {len(device.wires)} wires. "
            "Give it more wires, or pass its name."
        )
    return (NativeRunner if isinstance(device, QubitDevice) else StockRunner)(device, rng)


def _is_local(device: Any) -> bool:
    if isinstance(device, str):
        return device in LOCAL_DEVICES
    if is_from_qiskit(device):  # even qiskit.aer accepts a real backend
        backend = getattr(device, "target_device", device).backend
        return type(backend).__module__.startswith(_LOCAL_QISKIT_BACKENDS)
    return device.name in LOCAL_DEVICES


def _require_installed(name: str) -> None:
    if name in qp.plugin_devices:
        return
    if name in LOCAL_DEVICES and name.startswith("qiskit."):
        raise InputError(
            f"The device {name!r} needs the qiskit extra: run pip install '.[qiskit]' in the "
            "pl_qtsne folder."
        )
    installed = [known for known in LOCAL_DEVICES if known in qp.plugin_devices]
    close = difflib.get_close_matches(name.lower(), installed, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(
        f"Unknown device {name!r}.{hint} Installed simulators: {', '.join(installed)}."
    )
