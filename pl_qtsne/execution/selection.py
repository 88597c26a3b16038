"""From a user's `device` to its provider. A device is paid unless it is known to be local."""

import difflib
from functools import partial
from typing import Any

import pennylane as qp
from pennylane.devices import Device

from pl_qtsne.backends.config import Config, load_config, names_a_config, shipped_configs
from pl_qtsne.errors import InputError, require_flag
from pl_qtsne.execution.pennylane_providers import (
    LOCAL_DEVICES,
    REMOTE,
    NativeProvider,
    PaidPennyLaneProvider,
    PennyLaneProvider,
    public_identity,
)
from pl_qtsne.execution.provider import Provider
from pl_qtsne.execution.stock import is_from_qiskit
from pl_qtsne.plugins.qubit import NAME

_QISKIT, _AER = "qtsne.qiskit", "qiskit.aer"


def select_provider(device: Any, assume_local: bool = False) -> Provider:
    """The provider for a device, its name or a hardware config. Nothing is contacted.

    A paid Qiskit backend always goes through `qtsne.qiskit`, whichever device holds it, since
    pennylane-qiskit sends a job for each circuit, with no id to find it by and no time limit.
    """
    assume_local = require_flag("assume_local", assume_local)
    if not (isinstance(device, str) and device in LOCAL_DEVICES) and names_a_config(device):
        config = load_config(device)
        if "." not in config.backend:
            return _qiskit_provider(hardware_config=config)
        if config.backend.startswith(("qiskit.", _QISKIT)):
            raise InputError(
                f"A config names a Qiskit backend by itself, such as 'aer' or 'fake_fez', but its "
                f"backend is {config.backend!r}."
            )
        _require_installed(config.backend)
        is_local = assume_local or config.backend in LOCAL_DEVICES
        return _pennylane_provider(config.backend, config.backend, is_local, config)
    if isinstance(device, str):
        plugin, _, backend = device.partition(":")
        if plugin == _QISKIT:
            return _qiskit_provider(backend=backend or None)
        if plugin == REMOTE:
            return _remote_by_name(backend or ("aer" if assume_local else None))
        if device == _AER and _AER not in qp.plugin_devices:
            from pl_qtsne.execution.vendor_providers import AerProvider  # Qiskit is slow to import

            return AerProvider(qp.device(_QISKIT, backend="aer", seed=0))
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
        return _qiskit_provider(device, assume_local)
    if not is_from_qiskit(device):
        return _pennylane_provider(
            device, device.name, assume_local or device.name in LOCAL_DEVICES
        )

    from pl_qtsne.backends.fake.backends import is_local_backend

    stock: Any = getattr(device, "target_device", device)  # even qiskit.aer accepts a real backend
    if is_local_backend(stock.backend):
        return PennyLaneProvider(device)
    shots = {"shots": device.shots.total_shots} if device.shots else {}
    provider = _qiskit_provider(None, assume_local, backend=stock.backend, **shots)
    if not provider.sends_bills:  # releases up to 0.4.0 ran another vendor through the plugin
        provider.former_identity = partial(public_identity, device)
    return provider


def _pennylane_provider(
    device: Any, name: str, is_local: bool, config: Config | None = None
) -> Provider:
    kind = PennyLaneProvider if is_local else PaidPennyLaneProvider
    return (NativeProvider if name == NAME else kind)(device, config)


def _qiskit_provider(given: Any = None, assume_local: bool = False, **keywords: Any) -> Provider:
    """For the user's own `qtsne.qiskit` device, or for a new one with these keywords."""
    # Qiskit is slow to import.
    from pl_qtsne.execution.qiskit_providers import IBMProvider, QiskitProvider
    from pl_qtsne.execution.vendor_providers import FreeVendorProvider, PaidVendorProvider
    from pl_qtsne.plugins.qiskit_device import QiskitDevice

    device = given or QiskitDevice(seed=0, **keywords)
    is_paid_for = device._given_pub_runner is not None  # by that runner
    if device.is_billed_in_shots and not (assume_local or is_paid_for):
        return PaidVendorProvider(device)
    if device.has_vendor_limits:
        return FreeVendorProvider(device)
    if device.is_local or is_paid_for:
        return QiskitProvider(device)
    return IBMProvider(device, is_users_own=given is not None)


def _remote_by_name(backend: str | None) -> Provider:
    """pennylane-qiskit's device for a simulator, if it is installed, and else ours.

    Without a backend's name it is the QPU of the Open plan.
    """
    if backend is None:
        return _qiskit_provider(hardware_config="ibm_open_plan")
    if REMOTE not in qp.plugin_devices or not Config(backend=backend).is_local:
        return _qiskit_provider(backend=backend)

    from pl_qtsne.backends.fake.backends import local_backend

    local_backend(backend)
    return PennyLaneProvider(f"{REMOTE}:{backend}")


def _require_installed(name: str) -> None:
    if name in qp.plugin_devices:
        return
    if name == "qiskit.basicsim":
        raise InputError(
            f"The device {name!r} needs the qiskit extra: run pip install '.[qiskit]' in the "
            "pl_qtsne folder."
        )
    if name.startswith("braket.") and "braket.local.qubit" not in qp.plugin_devices:
        raise InputError(f"The device {name!r} needs pip install amazon-braket-pennylane-plugin.")
    installed = [known for known in LOCAL_DEVICES if known in (*qp.plugin_devices, _AER)]
    close = difflib.get_close_matches(name.lower(), [*installed, *shipped_configs()], n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(
        f"Unknown device {name!r}.{hint} Installed simulators: {', '.join(installed)}. Hardware "
        f"configs: {', '.join(shipped_configs())}."
    )
