"""Local backends: Aer and IBM's fake backends."""

import difflib
from functools import cache
from typing import TYPE_CHECKING, Any

from pl_qtsne.errors import InputError

if TYPE_CHECKING:  # Qiskit is slow to import
    from qiskit.providers import BackendV2

ION_TRAP = "fake_ion"
_LOCAL_MODULES = (
    "qiskit_aer.",
    "qiskit.providers.basic_provider.",
    "qiskit.providers.fake_provider.",
    "qiskit_ibm_runtime.fake_provider.",
)


def is_local_backend(backend: object) -> bool:
    """Whether this is one of Qiskit's own simulators. A subclass could send its jobs anywhere."""
    return type(backend).__module__.startswith(_LOCAL_MODULES)


def is_aer(backend: object) -> bool:
    return type(backend).__module__.startswith("qiskit_aer.")


def noise_model_of(backend: object) -> Any:
    """The noise model that a user gave an Aer simulator, or None."""
    return getattr(backend.options, "noise_model", None) if is_aer(backend) else None  # type: ignore[attr-defined]


@cache
def local_backend(name: str) -> "BackendV2":
    """Aer for "aer", "fake_ion", or one of IBM's fake backends, such as "fake_fez"."""
    if name == ION_TRAP:
        return _ion_trap()
    if name == "aer":
        from qiskit_aer import AerSimulator

        return AerSimulator()
    fakes = fake_backends()
    if name not in fakes:
        close = difflib.get_close_matches(name, [*fakes, ION_TRAP], n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(
            f"backend must be 'aer', one of IBM's fake backends or a QPU, but it is {name!r}.{hint}"
        )
    return fakes[name]()


def _ion_trap() -> "BackendV2":
    """Qubits that are all coupled, with the gates and the errors of AQT's offline simulator."""
    from qiskit_aer import AerSimulator
    from qiskit_aer.noise import NoiseModel, depolarizing_error

    noise = NoiseModel(basis_gates=["r", "rz", "rxx"])
    noise.add_all_qubit_quantum_error(depolarizing_error(0.003, 1), ["r"])
    noise.add_all_qubit_quantum_error(depolarizing_error(0.01, 2), ["rxx"])
    backend = AerSimulator(noise_model=noise)
    backend.name = ION_TRAP
    return backend


def fake_backends() -> dict[str, Any]:
    """The classes of IBM's fake backends, by name."""
    from qiskit_ibm_runtime import fake_provider

    classes = (getattr(fake_provider, name) for name in dir(fake_provider))
    return {kind.backend_name: kind for kind in classes if getattr(kind, "backend_name", None)}
