"""The correlators of measured states as rows of a table, weighted against their shot noise.

Each Pauli word is shrunk by the share of its variance across the states that is not shot noise,
and the rows are the principal components that stand out of the noise that is left.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import chi2, false_discovery_control

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.circuits.readouts import Word
from pl_qtsne.errors import InputError
from pl_qtsne.measure.distances import signal_shares
from pl_qtsne.states.base import Estimates, States, refuse_first
from pl_qtsne.states.measured import MeasuredStates

_FALSE_DISCOVERIES = 0.2  # among the words that are taken to differ between the states
_LEAST_WORDS = 8
_MOST_COMPONENTS = 32
_MOST_MISSING = 0.15  # of the projection's weight, beyond what few random bases miss by chance
_NOISE_MARGIN = 4  # standard errors


class CorrelatorInput(NamedTuple):
    """rows = (<words> − centre) · projection. It holds no state's own values.

    Words on one qubit or on neighbours that are alike in all training states have a projection of
    0. They are kept for the novelty, since a new state may differ in just those.
    """

    n_qubits: int
    shots: int  # of each training state; new states on a device get as many
    words: tuple[Word, ...]
    centre: np.ndarray  # (words,)
    projection: np.ndarray  # (words, components)
    signals: np.ndarray  # (qubits,), that the training device kept
    reach: float = np.inf  # in models of version 4: the usual squared distance from the span

    @classmethod
    @one_blas_thread()
    def of(cls, states: MeasuredStates) -> "CorrelatorInput":
        """The input for these training states."""
        words, measured = states.correlators()
        kept = _differing(measured)
        estimates = Estimates(measured.means[:, kept], measured.shots[:, kept])
        centre, weights = estimates.means.mean(axis=0), signal_shares(estimates)
        _, sizes, directions = np.linalg.svd(
            (estimates.means - centre) * weights, full_matrices=False
        )
        noise = estimates.variances.mean(axis=0) * weights**2
        # The largest singular value of noise alone (Marchenko and Pastur).
        edge = np.sqrt(noise.sum()) + np.sqrt(len(states) * (noise @ noise) / (noise.sum() or 1))
        n_kept = max(2, min(np.count_nonzero(sizes > edge), _MOST_COMPONENTS, len(states) // 2))
        local = [k for k, word in enumerate(words) if word[-1][0] - word[0][0] <= 1]
        chosen = np.r_[kept, np.setdiff1d(local, kept)].astype(int)
        projection = weights[:, None] * directions[:n_kept].T
        return cls(
            states.n_qubits,
            states.n_shots,
            tuple(words[k] for k in chosen),
            measured.means[:, chosen].mean(axis=0),
            np.pad(projection, ((0, len(chosen) - len(kept)), (0, 0))),
            np.ones(states.n_qubits),
        )

    def noise_shares(self, states: MeasuredStates) -> np.ndarray:
        """The share of each component's variance in the training states that is their own noise.

        The components were fitted to that noise too, so fresh shots give smaller rows.
        """
        estimates = states.estimates(self.words)
        estimates = estimates._replace(shots=estimates.shots.clip(1))
        weights = signal_shares(estimates) * self.projection.any(axis=1)
        noise = estimates.variances.mean(axis=0) @ weights**2
        rows = (estimates.means - self.centre) @ self.projection
        return noise / np.maximum(np.square(rows).sum(axis=0), 2 * noise + 1e-300)

    def arrays(self) -> dict[str, np.ndarray]:
        """For a file. A word is its first and last factor, each as 3 · wire + (0, 1, 2 for XYZ)."""
        ends = [
            [3 * wire + "XYZ".index(p) for wire, p in (word[0], word[-1])] for word in self.words
        ]
        return {name: np.array(value) for name, value in (self._asdict() | {"words": ends}).items()}

    @classmethod
    def from_arrays(cls, n_columns: int, words: np.ndarray, **arrays: Any) -> "CorrelatorInput":
        """The inverse of `arrays`, for a model of `n_columns`. Raises `ValueError` on damage."""
        n_qubits, centre, projection = (
            int(arrays["n_qubits"]),
            arrays["centre"],
            arrays["projection"],
        )
        fits = (centre.shape, projection.shape) == ((len(words),), (len(words), n_columns))
        is_finite = np.isfinite(centre).all() and np.isfinite(projection).all()
        if not (fits and is_finite and 0 <= words.min() <= words.max() < 3 * n_qubits):
            raise ValueError("its correlators do not fit together, or are not finite")
        shots, signals, reach = int(arrays["shots"]), arrays["signals"], float(arrays["reach"])
        factors = (sorted({(k // 3, "XYZ"[k % 3]) for k in ends}) for ends in words.tolist())
        return cls(n_qubits, shots, tuple(map(tuple, factors)), centre, projection, signals, reach)

    def require_width(self, states: States) -> None:
        if states.n_qubits != self.n_qubits:
            raise InputError(
                f"This model takes states of {self.n_qubits} qubits, but these have "
                f"{states.n_qubits}."
            )

    def rows(self, states: States) -> np.ndarray:
        """The (N, components) rows."""
        return self.project(self.read(states))

    @one_blas_thread()
    def project(self, estimates: Estimates) -> np.ndarray:
        """The (N, components) rows, from the result of `read`."""
        return (estimates.means - self.centre) @ self.projection

    def read(self, states: States, factors: Any = 1) -> Estimates:
        """The (N, words) values. A word that a state's shots miss counts as its `centre`.

        Args:
            factors: For each word's value, to undo another device's damping. The shots are
                divided by their squares.
        """
        self.require_width(states)
        if not isinstance(states, MeasuredStates):
            means, shots = states.expectations(self.words)
            return Estimates(factors * means, shots)
        means, shots = states.estimates(self.words)
        weights = np.square(self.projection).sum(axis=1)
        by_chance = 3 * (8 / 9) ** states.shot_counts
        refuse_first(
            (shots == 0) @ weights > (_MOST_MISSING + by_chance) * weights.sum(),
            lambda _: (
                "has no shots in the bases of many correlators that this map is made of. Measure "
                "all states in the same bases, and with enough shots"
            ),
        )
        return Estimates(np.where(shots > 0, factors * means, self.centre), shots / factors**2)

    @one_blas_thread()
    def far_outside(self, estimates: Estimates) -> np.ndarray:
        """The positions of the states that are beyond `reach` of the span, whatever shots add."""
        is_read = np.broadcast_to(estimates.shots > 0, estimates.means.shape)
        gaps = (estimates.means - self.centre) * is_read
        noise = is_read / np.clip(estimates.shots, 1, None)
        inside = gaps @ np.linalg.qr(self.projection)[0]
        margin = noise.sum(axis=1) + _NOISE_MARGIN * np.sqrt(2 * np.vecdot(noise, noise))
        squares = np.vecdot(gaps, gaps) - np.vecdot(inside, inside)
        return np.flatnonzero(squares - margin > self.reach)


def _differing(estimates: Estimates) -> np.ndarray:
    """The words whose variance across the states exceeds their noise, by Benjamini–Hochberg."""
    n_states = len(estimates.means)
    ratios = estimates.means.var(axis=0) / estimates.variances.mean(axis=0).clip(1e-300)
    rates = false_discovery_control(chi2.sf(n_states * ratios, max(n_states - 1, 1)))
    n_kept = max(_LEAST_WORDS, np.count_nonzero(rates <= _FALSE_DISCOVERIES))
    return np.sort(np.argsort(-ratios, kind="stable")[:n_kept])
