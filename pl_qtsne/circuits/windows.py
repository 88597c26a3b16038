"""The products of X within windows of neighbouring wires, and shots drawn from their values.

The products within a window are the Walsh transform of the histogram of its bitstrings. So a linear
map of them is any diagonal observable on those bits, and one basis measures them all.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.linalg import hadamard

from pl_qtsne.circuits.readouts import Word

WINDOW = 4  # wires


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
        moments = np.column_stack([np.ones(n_rows), values])[:, self._columns]
        # Mitigated values can give probabilities below 0.
        weights = np.maximum(moments.reshape(-1, size) @ self._signs, 1e-12)
        weights, counts = weights.reshape(moments.shape), np.empty(moments.shape, dtype=np.int64)
        counts[:, 0] = rng.multinomial(shots, weights[:, 0] / weights[:, 0].sum(1, keepdims=True))
        for k in range(1, n_windows):
            before = counts[:, k - 1, : size // 2] + counts[:, k - 1, size // 2 :]
            zero, one = weights[:, k, ::2], weights[:, k, 1::2]
            counts[:, k, 1::2] = rng.binomial(before, one / (zero + one))
            counts[:, k, ::2] = before - counts[:, k, 1::2]
        sums = (counts.reshape(-1, size) @ self._signs).reshape(n_rows, n_windows * size)
        return sums[:, self._first] / np.reshape(shots, (-1, 1))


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
