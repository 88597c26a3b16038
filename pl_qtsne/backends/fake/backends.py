"""Local backends: Aer and IBM's fake backends."""

import difflib
from functools import cache
from typing import TYPE_CHECKING, Any

from pl_qtsne.errors import InputError

if TYPE_CHECKING:  # Qiskit is slow to import
    from qiskit.providers import BackendV2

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
    """Aer for "aer", or one of IBM's fake backends, such as "fake_fez"."""
    if name == "aer":
        from qiskit_aer import AerSimulator

        return AerSimulator()
    fakes = fake_backends()
    if name not in fakes:
        close = difflib.get_close_matches(name, fakes, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(
            f"backend must be 'aer', one of IBM's fake backends or a QPU, but it is {name!r}.{hint}"
        )
    return fakes[name]()


def fake_backends() -> dict[str, Any]:
    """The classes of IBM's fake backends, by name."""
    from qiskit_ibm_runtime import fake_provider

    classes = (getattr(fake_provider, name) for name in dir(fake_provider))
    return {kind.backend_name: kind for kind in classes if getattr(kind, "backend_name", None)}
