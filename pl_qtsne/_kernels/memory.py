"""Refusing a job before it takes more memory than there is."""

import psutil

from pl_qtsne.errors import TooLargeError

_ALWAYS_FITS = 2**26  # asking the system takes longer than a small job does


def require_memory(n_bytes: int, job: str, advice: str) -> None:
    """Raise `TooLargeError` unless `n_bytes` are free now."""
    if n_bytes <= _ALWAYS_FITS:
        return
    free = psutil.virtual_memory().available
    if n_bytes > free:
        size = f"{n_bytes / 2**30:,.1f} GiB" if n_bytes < 2**60 else "over a billion GiB"
        raise TooLargeError(
            f"{job} needs {size} of memory, and {free / 2**30:.1f} GiB is free. {advice}"
        )
