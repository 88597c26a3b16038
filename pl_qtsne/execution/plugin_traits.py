"""What is known of vendors' PennyLane plugins: the machine behind a device, and its jobs."""

from typing import Any

import pennylane as qp

from pl_qtsne.backends.vendor.identity import of_this_object, plain_settings

ROWS_PER_CALL = 32  # a plugin gives no job ids, so a kill loses this many rows at most


def machine_identity(device: Any) -> list[Any]:
    """The machine that a device runs on. Where that cannot be told, no other object shares it."""
    target, name = getattr(device, "target_device", device), device.name
    machine = getattr(target, "_device", None)  # Braket's plugin has no public name for it
    address = getattr(machine, "arn" if name == "braket.aws.qubit" else "name", None)
    if name.startswith("braket.") and isinstance(address, str):
        noise, verbatim = getattr(target, "_noise_model", None), getattr(target, "_verbatim", None)
        keywords = getattr(target, "_run_kwargs", {})
        return [address, noise and noise.to_dict(), verbatim, plain_settings(keywords)]
    if name.startswith("ionq.") and isinstance(getattr(target, "target", None), str):
        tables = [getattr(target, key, None) for key in ("compilation", "error_mitigation")]
        return [plain_settings(vars(target)), tables]
    return [of_this_object(target)]


def default_keywords(name: str) -> dict[str, Any]:
    """What PennyLane's own configuration file gives a device that is made by its name."""
    sections = ("main", f"{name.partition('.')[0]}.global", name)
    return plain_settings({k: v for own in sections for k, v in qp.default_config[own].items()})


def circuits_per_job(device: Any) -> int:
    """The most circuits of one call that the plugin sends as one job. An unknown one sends each."""
    if device.name.startswith("ionq."):
        return ROWS_PER_CALL
    return getattr(device, "_max_program_set_executables", None) or 1


def shots_per_job(device: Any) -> int | None:
    """The most shots of one of Braket's program sets, which its plugin does not keep to."""
    if not getattr(device, "_max_program_set_executables", None):
        return None
    return device._device.properties.action["braket.ir.openqasm.program_set"].maximumTotalShots
