"""An open chain of tensors: its canonical form, its amplitudes, and stacks of several chains."""

from collections.abc import Iterator, Sequence

import numpy as np

from pl_qtsne.errors import InputError

Mps = list[np.ndarray]  # a (left, 2, right) array for each site; the outer bonds have size 1
Stack = list[np.ndarray]  # the same with a first axis of states, and bonds padded with zeros

_ROUNDING = 1e-15


def right_canonical(tensors: Mps) -> Mps:
    """The normalised state, as tensors B with Σ_s B_s B_s† = 1. Refuses a state of norm 0."""
    canonical, carried = [], np.ones((1, 1))
    for tensor in reversed(tensors):
        # Each factor is scaled by itself, since the norm of a long chain overflows.
        scaled = tensor.reshape(-1, tensor.shape[2]) / (np.abs(tensor).max() or 1)
        isometry, triangle = np.linalg.qr((scaled @ carried).reshape(len(tensor), -1).T)
        norm = np.linalg.norm(triangle)
        if norm <= _ROUNDING * np.linalg.norm(np.abs(scaled) @ np.abs(carried)):
            raise InputError("has norm 0, and is no quantum state")
        canonical.append(np.ascontiguousarray(isometry.T).reshape(-1, 2, carried.shape[1]))
        carried = triangle.T / norm
    canonical[-1] *= carried[0, 0]
    return canonical[::-1]


def amplitudes(tensors: Mps) -> np.ndarray:
    """The (2**sites,) state vector. Site 0 is the highest bit of an index."""
    vector = np.ones((1, 1))
    for tensor in tensors:
        vector = (vector @ tensor.reshape(len(tensor), -1)).reshape(-1, tensor.shape[2])
    return vector.ravel()


def bond_dimension(tensors: Mps) -> int:
    """The size of the largest bond."""
    return max(map(len, tensors))


def padded(tensors: Sequence[np.ndarray]) -> np.ndarray:
    """One site's tensors of several states as a (states, left, 2, right) array."""
    left, _, right = map(max, zip(*(tensor.shape for tensor in tensors), strict=True))
    block = np.zeros((len(tensors), left, 2, right), np.result_type(*{t.dtype for t in tensors}))
    for row, tensor in zip(block, tensors, strict=True):
        row[: len(tensor), :, : tensor.shape[2]] = tensor
    return block


def stacks(
    states: Sequence[Mps], n_numbers: int = 2**12, most: int = 256
) -> Iterator[tuple[slice, Stack]]:
    """Runs of up to `most` states and their stacks, with states × bond² within `n_numbers`."""
    start, bonds = 0, [bond_dimension(tensors) for tensors in states]
    while start < len(states):
        sizes = np.maximum.accumulate(bonds[start : start + most]) ** 2
        count = int(np.count_nonzero(sizes * np.arange(1, len(sizes) + 1) <= n_numbers))
        rows = slice(start, start + max(count, 1))
        yield rows, [padded(site) for site in zip(*states[rows], strict=True)]
        start = rows.stop
