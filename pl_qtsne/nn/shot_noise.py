"""How much shots would scatter a map, from exact or measured expectation values."""

from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np
import torch

from pl_qtsne._kernels.linear import linear
from pl_qtsne.circuits.readouts import Word, settings_for

MAX_QUBITS_FOR_ALL_PAIRS = 16  # of readouts: on a chip, any two may correlate
_LEAST_JOINT_WIRES, _EXTRA_JOINT_WIRES = 10, 2  # the second beyond the widest light cone


class ShotVariance:
    """Var(Σ_s h_s P_s) in one shot = Σ_st h_s h_t (<P_s P_t> − <P_s><P_t>).

    The sum runs over the words that one setting reads. Those come from the same shots, and their
    correlation matters, since a trained head subtracts wires that move together.

    Args:
        cones: For a circuit that starts in |0…0⟩, each word's light cone as a mask of wires. Words
            whose cones are apart do not correlate, and their pairs are left out. So are those
            whose wide cones barely meet, as their product would be too wide to simulate.
    """

    def __init__(self, words: tuple[Word, ...], cones: tuple[int, ...] | None = None) -> None:
        widest = max(map(int.bit_count, cones or [0]))
        most = max(_LEAST_JOINT_WIRES, widest + _EXTRA_JOINT_WIRES)
        pairs = [
            (s, t)
            for setting in settings_for(words)
            for s, t in combinations_with_replacement(setting.members, 2)
            if cones is None or (cones[s] & cones[t] and (cones[s] | cones[t]).bit_count() <= most)
        ]
        products = [tuple(sorted(set(words[s]) ^ set(words[t]))) for s, t in pairs]
        self.words = tuple(dict.fromkeys([*words, *filter(None, products)]))
        """What to measure: the given words, then their products."""
        position = {word: k for k, word in enumerate(self.words)} | {(): len(self.words)}
        self._left, self._right = torch.tensor(pairs).T
        self._products = torch.tensor([position[word] for word in products])
        self._repeats = (2.0 - (self._left == self._right).double())[:, None]

    def __call__(self, values: torch.Tensor, mixing: torch.Tensor) -> torch.Tensor:
        """(rows, outputs) variances, from the values of `words` and ([rows,] words, outputs) h."""
        moments = torch.nn.functional.pad(values, (0, 1), value=1.0).index_select(1, self._products)
        means = values.index_select(1, self._left) * values.index_select(1, self._right)
        weights = mixing.index_select(-2, self._left) * mixing.index_select(-2, self._right)
        if mixing.ndim == 3:
            return ((moments - means)[..., None] * weights * self._repeats).sum(1).clamp_min(1e-30)
        return linear(moments - means, weights * self._repeats).clamp_min(1e-30)


def gaussian_draws(
    y: np.ndarray, variance: np.ndarray, rng: np.random.Generator, shots: int, count: int
) -> list[np.ndarray]:
    """About `count` maps round y, whose coordinates have these variances in one shot."""
    noise = rng.standard_normal((-(-count // 2), *y.shape)) * np.sqrt(variance / shots)
    # Opposite draws cancel the first-order term of the KL, which has most of its variance.
    return [*(y + noise), *(y - noise)]


shot_variance = lru_cache(maxsize=16)(ShotVariance)
