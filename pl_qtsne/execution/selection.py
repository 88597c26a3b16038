"""From a user's `device` to its provider. A device is paid unless it is known to be local."""

import difflib
from typing import Any

import pennylane as qp
from pennylane.devices import Device

from pl_qtsne.backends.config import Config, names_a_config, shipped_configs
from pl_qtsne.errors import InputError, require_flag
from pl_qtsne.execution.pennylane_providers import (
    LOCAL_DEVICES,
    REMOTE,
    NativeProvider,
    PaidPennyLaneProvider,
    PennyLaneProvider,
)
from pl_qtsne.execution.provider import Provider
from pl_qtsne.execution.stock import is_from_qiskit
from pl_qtsne.plugins.qubit import NAME

_QISKIT = "qtsne.qiskit"


def select_provider(device: Any, assume_local: bool = False) -> Provider:
    """The provider for a device, its name or a hardware config. Nothing is contacted.

    A real IBM backend always goes through `qtsne.qiskit`, whichever device holds it, since
    pennylane-qiskit sends a job for each circuit, with no id to find it by and no time limit.
    """
    assume_local = require_flag("assume_local", assume_local)
    if not (isinstance(device, str) and device in LOCAL_DEVICES) and names_a_config(device):
        return _qiskit_provider(hardware_config=device)
    if isinstance(device, str):
        plugin, _, backend = device.partition(":")
        if plugin == _QISKIT:
            return _qiskit_provider(backend=backend or None)
        if plugin == REMOTE:
            return _remote_by_name(backend or ("aer" if assume_local else None))
        _require_installed(device)
        return _pennylane_provider(device, device, assume_local or device in LOCAL_DEVICES)
    if isinstance(device, qp.devices.LegacyDevice) and not isinstance(device, Device):
        device = qp.devices.LegacyDeviceFacade(device)
    if not isinstance(device, Device):
        raise InputError(
            f"device must be a PennyLane device or its name, or a hardware config, but it is "
            f"{device!r}."
        )
    if device.name == _QISKIT:
        return _qiskit_provider(device)
    if not is_from_qiskit(device):
        return _pennylane_provider(
            device, device.name, assume_local or device.name in LOCAL_DEVICES
        )

    from qiskit_ibm_runtime import IBMBackend

    from pl_qtsne.backends.fake.backends import is_local_backend

    stock: Any = getattr(device, "target_device", device)  # even qiskit.aer accepts a real backend
    if isinstance(stock.backend, IBMBackend):
        shots = device.shots.total_shots
        return _qiskit_provider(backend=stock.backend, **{"shots": shots} if shots else {})
    return _pennylane_provider(device, device.name, assume_local or is_local_backend(stock.backend))


def _pennylane_provider(device: Any, name: str, is_local: bool) -> Provider:
    if name == NAME:
        return NativeProvider(device)
    return PennyLaneProvider(device) if is_local else PaidPennyLaneProvider(device)


def _qiskit_provider(given: Any = None, **keywords: Any) -> Provider:
    """For the user's own `qtsne.qiskit` device, or for a new one with these keywords."""
    # Qiskit is slow to import.
    from pl_qtsne.execution.qiskit_providers import IBMProvider, QiskitProvider
    from pl_qtsne.plugins.qiskit_device import QiskitDevice

    device = given or QiskitDevice(seed=0, **keywords)
    if device.is_local or device._given_pub_runner is not None:  # which does the paying
        return QiskitProvider(device)
    return IBMProvider(device, is_users_own=given is not None)


def _remote_by_name(backend: str | None) -> Provider:
    """pennylane-qiskit's device for a simulator, and ours for a QPU: by default the Open plan's."""
    if backend is None:
        return _qiskit_provider(hardware_config="ibm_open_plan")
    if not Config(backend=backend).is_local:
        return _qiskit_provider(backend=backend)

    from pl_qtsne.backends.fake.backends import local_backend

    _require_installed(REMOTE)
    local_backend(backend)
    return PennyLaneProvider(f"{REMOTE}:{backend}")


def _require_installed(name: str) -> None:
    if name in qp.plugin_devices:
        return
    if name in ("qiskit.aer", "qiskit.basicsim", REMOTE):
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
