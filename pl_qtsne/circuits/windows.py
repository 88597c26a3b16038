"""The products of X within windows of neighbouring wires, and shots drawn from their values.

The products within a window are the Walsh transform of the histogram of its bitstrings. So a linear
map of them is any diagonal observable on those bits, and one basis measures them all.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.linalg import hadamard

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.circuits.readouts import Word

WINDOW = 4  # wires
_FEWEST_GAUSSIAN_SHOTS = 256


@lru_cache(maxsize=32)
def window_words(n_wires: int, window: int = WINDOW) -> tuple[Word, ...]:
    """Every product of X within `window` neighbouring wires. X on each wire comes first."""
    words = {word for words in _by_window(n_wires, window) for word in words[1:]}
    return tuple(sorted(words, key=lambda word: (len(word), word)))


class WindowSampler:
    """Draws bitstrings from the values of `window_words`, and gives their estimates of them.

    Each bit is drawn given the bits before it in its window. That is the true distribution within
    every window, and of whole bitstrings where there is only one.
    """

    def __init__(self, words: tuple[Word, ...], n_wires: int, window: int) -> None:
        column = {word: k for k, word in enumerate(((), *words))}
        self._columns = np.array([[column[w] for w in ws] for ws in _by_window(n_wires, window)])
        self._first = np.unique(self._columns, return_index=True)[1][1:]
        self._signs = hadamard(self._columns.shape[1], dtype=float)

    def draw(self, values: np.ndarray, shots: Any, rng: np.random.Generator) -> np.ndarray:
        """The (rows, words) means over fresh shots, from (rows, words) expectation values."""
        n_rows, (n_windows, size) = len(values), self._columns.shape
        weights = self._chances(values, float).transpose(2, 0, 1)
        counts = np.empty(weights.shape, dtype=np.int64)
        counts[:, 0] = rng.multinomial(shots, weights[:, 0] / weights[:, 0].sum(1, keepdims=True))
        for k in range(1, n_windows):
            before = counts[:, k - 1, : size // 2] + counts[:, k - 1, size // 2 :]
            zero, one = weights[:, k, ::2], weights[:, k, 1::2]
            counts[:, k, 1::2] = rng.binomial(before, one / (zero + one))
            counts[:, k, ::2] = before - counts[:, k, 1::2]
        sums = (counts.reshape(-1, size) @ self._signs).reshape(n_rows, n_windows * size)
        return sums[:, self._first] / np.reshape(shots, (-1, 1))

    @one_blas_thread()
    def noise(self, values: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        """`draw` less the values. Many shots get only its mean and covariance, which is quicker."""
        if shots < _FEWEST_GAUSSIAN_SHOTS:
            return self.draw(values, shots, rng) - values
        chances, size = self._chances(values, np.float32), self._columns.shape[1]
        # A word sums at least eight of these uniform numbers, so it is close to normal.
        errors = (rng.random(chances.shape, np.float32) - 0.5) * (12 / shots) ** 0.5
        errors[0] *= np.sqrt(chances[0])
        errors[0] -= chances[0] * errors[0].sum(axis=0)
        shares = chances[1:, 1::2] / (chances[1:, ::2] + chances[1:, 1::2])
        errors[1:, 1::2] *= np.sqrt(chances[1:, ::2] * shares)
        for earlier, own, share in zip(errors, errors[1:], shares, strict=False):
            before = earlier[: size // 2] + earlier[size // 2 :]
            own[1::2] += before * share
            np.subtract(before, own[1::2], out=own[::2])
        sums = self._signs.astype(np.float32) @ errors
        return sums.reshape(self._columns.size, len(values))[self._first].T.astype(float)

    def _chances(self, values: np.ndarray, precision: Any) -> np.ndarray:
        """The (windows, bitstrings, rows) probabilities. Mitigated values can give some below 0."""
        moments = np.ones((1 + values.shape[1], len(values)), precision)
        moments[1:] = values.T
        transform = (self._signs / len(self._signs)).astype(precision)
        return np.maximum(transform @ moments[self._columns], 1e-13)


@lru_cache(maxsize=32)
def window_sampler(words: tuple[Word, ...]) -> WindowSampler | None:
    """The sampler for these words, or None unless they are `window_words` in some order."""
    n_wires = 1 + max((wire for word in words for wire, _ in word), default=0)
    window = max(map(len, words), default=0)
    if 0 < window <= WINDOW and sorted(words) == sorted(window_words(n_wires, window)):
        return WindowSampler(words, n_wires, window)
    return None


def draw_words(
    values: np.ndarray, words: tuple[Word, ...], shots: Any, rng: np.random.Generator
) -> np.ndarray:
    """Fresh means of (rows, words) values: jointly for window words, and else each by itself."""
    if sampler := window_sampler(words):
        return sampler.draw(values, shots, rng)
    by_row = np.reshape(shots, (-1, 1))
    return 2 * rng.binomial(by_row, np.clip((1 + values) / 2, 0, 1)) / by_row - 1


def _by_window(n_wires: int, window: int) -> list[list[Word]]:
    """Each window's words by their bit masks, in which the first wire is the top bit."""
    width = min(window, n_wires)
    return [
        [
            tuple((start + k, "X") for k in range(width) if mask >> (width - 1 - k) & 1)
            for mask in range(2**width)
        ]
        for start in range(n_wires - width + 1)
    ]
