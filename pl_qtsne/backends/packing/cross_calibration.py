"""Making the copies of a circuit agree, from what they all read on the same few rows."""

from typing import NamedTuple

import numpy as np

# How far copies are expected to differ once readout error is undone. The probes decide the rest.
_COPY_SCALE, _WORD_SCALE, _OFFSET = 0.1, 0.04, 0.01
LEAST_SHARE = 0.5  # of the best copy's signal. Below it, a copy's shots count under a quarter


class Response(NamedTuple):
    """A copy reads a word as its scale × what the first usable copy reads + its offset."""

    scales: np.ndarray  # (copies, words)
    offsets: np.ndarray
    usable: np.ndarray  # (copies,)

    def undone(self, values: np.ndarray) -> np.ndarray:
        """(rows, copies, words) values as the first usable copy would have read them."""
        return (values - self.offsets) / self.scales


def fit_response(probes: np.ndarray, variance: float, contrasts: np.ndarray) -> Response:
    """Regress each copy on the mean of all, which takes no knowledge of the true values.

    A ridge keeps at 1 and 0 what the probes cannot tell, such as the scale of a word near zero.

    Args:
        probes: (rows, copies, words), where all copies ran the same rows.
        variance: That of one value, from its shots.
        contrasts: (copies,), the share of the signal that each copy's worst readout keeps.
    """
    n_rows, n_copies, n_words = probes.shape
    is_read = contrasts >= LEAST_SHARE * contrasts.max()
    mean = probes[:, is_read].mean(axis=1)
    own = np.tile(np.eye(n_words), (n_rows, 1))
    design = np.hstack([mean.reshape(-1, 1), mean.reshape(-1, 1) * own, own])
    spreads = np.repeat([_COPY_SCALE, _WORD_SCALE, _OFFSET], [1, n_words, n_words])
    gaps = (probes - mean[:, None]).swapaxes(1, 2).reshape(-1, n_copies)
    found = np.linalg.solve(design.T @ design + np.diag(variance / spreads**2), design.T @ gaps)
    scales, offsets = 1 + (found[0] + found[1 : 1 + n_words]).T, found[1 + n_words :].T

    signals = is_read * contrasts * scales.min(axis=1).clip(1e-3)
    usable = signals >= LEAST_SHARE * signals.max()
    scales = np.where(usable[:, None], scales.clip(LEAST_SHARE / 2), 1)
    return Response(scales / scales[usable.argmax()], offsets, usable)
