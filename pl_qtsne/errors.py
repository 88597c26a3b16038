"""Exceptions, warnings, and the checks of arguments and of free memory."""

import math
from collections.abc import Sequence
from numbers import Integral, Real

_ALWAYS_FITS = 2**26  # asking the system takes longer than a small job does


class InputError(ValueError):
    """Data, a setting or a file cannot be used. The message says why and what to do."""


class CircuitError(InputError):
    """An encoding, ansatz or observable cannot serve as a map."""


class TooLargeError(InputError):
    """The job is past a stated limit, or would not fit in memory."""


class NoSignalError(InputError):
    """A circuit is so deep, or a qubit so bad, that the backend would return only noise."""


class FileFormatError(InputError):
    """A stored file is damaged, of another kind, or from a newer release."""


class BudgetError(InputError):
    """Work was refused, since there is no budget for it or too little is left."""


class ServiceError(RuntimeError):
    """A remote service refused or failed. Results so far are kept, and the same call carries on."""


class MapWarning(UserWarning):
    """The map was drawn, but something makes it less reliable than it looks."""


class ShotNoiseWarning(MapWarning):
    """The map was read with fewer shots than the model needs."""


class OutlierWarning(MapWarning):
    """A few training rows lie far from all others in some column."""


class FidelityWarning(UserWarning):
    """No circuit within the limits was found that reaches the fidelity asked for."""


class OutOfRangeWarning(MapWarning):
    """New rows or states are unlike the training data, so their places may mislead."""


def require_count(name: str, value: object, lowest: int = 1, highest: int | None = None) -> int:
    """Return `value` if it is a whole number in the range, and refuse it otherwise."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        count = int(value)
        if count >= lowest and (highest is None or count <= highest):
            return count
    allowed = f"of at least {lowest}" if highest is None else f"from {lowest} to {highest:,}"
    raise InputError(f"{name} must be a whole number {allowed}, but it is {value!r}.")


def require_choice(name: str, value: object, choices: Sequence[str]) -> str:
    """Return `value` if it is one of the choices, and refuse it otherwise."""
    if isinstance(value, str) and value in choices:
        return value
    raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, but it is {value!r}.")


def require_flag(name: str, value: object) -> bool:
    """Return `value` if it is True or False. A string such as "no" would count as true."""
    if value in (True, False):
        return bool(value)
    raise InputError(f"{name} must be True or False, but it is {value!r}.")


def require_positive(name: str, value: object) -> float:
    """Return `value` if it is a finite number above zero, and refuse it otherwise."""
    if isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf:
        return float(value)
    raise InputError(f"{name} must be a finite number above 0, but it is {value!r}.")


def require_memory(n_bytes: int, job: str, advice: str) -> None:
    """Raise `TooLargeError` unless `n_bytes` are free now."""
    if n_bytes <= _ALWAYS_FITS:
        return
    import psutil  # not at the top, to keep the command's start fast

    free = psutil.virtual_memory().available
    if n_bytes > free:
        size = f"{n_bytes / 2**30:,.1f} GiB" if n_bytes < 2**60 else "over a billion GiB"
        raise TooLargeError(
            f"{job} needs {size} of memory, and {free / 2**30:.1f} GiB is free. {advice}"
        )
