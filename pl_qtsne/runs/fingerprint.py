"""A name for work, from the data and settings that define it."""

import hashlib
from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np


def fingerprint(value: Any) -> str:
    """A digest of nested lists, dicts, arrays, numbers and text, the same in every process."""
    digest = hashlib.sha256()
    for part in _parts(value):
        digest.update(part)
    return digest.hexdigest()[:24]


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        yield f"<{value.dtype.kind}{value.shape}>".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif isinstance(value, list | tuple | range | np.ndarray):
        yield b"["
        for item in value:
            yield from _parts(item)
        yield b"]"
    elif isinstance(value, Integral | np.bool_):
        yield f"{int(value)},".encode()
    elif isinstance(value, Real):  # 30 and 30.0 are one setting
        yield f"{float(value)!r}".removesuffix(".0").encode() + b","
    else:
        yield f"{(str(value) if isinstance(value, str) else value)!r},".encode()
