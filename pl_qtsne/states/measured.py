"""The base class of states that are known only by their shots, and checks of those shots."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import compress
from typing import Any, NoReturn

import numpy as np

from pl_qtsne.circuits.readouts import Word, local_words
from pl_qtsne.errors import InputError, TooLargeError, require_memory
from pl_qtsne.states.base import Estimates, States, as_numbers, refuse_first

MAX_QUBITS = 256
BITS = "0 for the outcome +1, or 1 for −1"
_SURELY_SEEN = 30  # expected matches, at which random bases never give none


class MeasuredStates(States):
    """Records of measurements. `n_shots` is the median of the states' `shot_counts`."""

    default_metric = "correlations"
    n_shots: int

    def __init__(self, n_qubits: int, shot_counts: np.ndarray) -> None:
        self.n_qubits, self.shot_counts = n_qubits, shot_counts
        self.n_shots = int(np.median(shot_counts))

    @property
    def has_random_bases(self) -> bool:
        """Whether the shots are a shadow in random Pauli bases, on which a circuit can act."""
        return False

    @abstractmethod
    def estimates(self, words: Sequence[Word] | None = None) -> Estimates:
        """The (N, words) estimates, by default of `local_words`.

        Where a state's bases do not determine a word, its mean and its shots are 0.
        """

    @abstractmethod
    def resampled(self, rng: np.random.Generator) -> "MeasuredStates":
        """A bootstrap sample: as many shots, drawn from these with replacement."""

    def correlators(self) -> tuple[tuple[Word, ...], Estimates]:
        """The words on one or two qubits that these bases measure, and their estimates."""
        words, found = local_words(self.n_qubits), self.estimates()
        kept = np.flatnonzero(self._measured_in_most(found))
        return tuple(words[k] for k in kept), Estimates(
            found.means[:, kept], found.shots[:, kept].clip(1)
        )

    def expectations(self, words: Sequence[Word]) -> Estimates:
        found = self.estimates(words)
        weights = np.array(list(map(len, words)))
        missing = self._missing(found, weights) | ((found.shots == 0) & _is_mostly_missing(found))
        self._refuse_missing(missing, words)
        return Estimates(found.means, found.shots.clip(1))

    def _word_means(self, words: Sequence[Word]) -> np.ndarray:
        """Unlike in `expectations`, no word may count as 0 because chance gave it no shot."""
        found = self.estimates(words)
        self._refuse_missing(found.shots == 0, words)
        return found.means

    def _refuse_missing(self, missing: np.ndarray, words: Sequence[Word]) -> None:
        def reason(state: int) -> str:
            word = words[missing[state].argmax()]
            name = " ".join(f"{pauli}{wire}" for wire, pauli in word)
            return f"has no shots in a basis that measures {name}"

        if missing.any():
            weight = max(map(len, compress(words, missing.sum(axis=0))))
            self.require_weight(weight, "An observable acts on")
        refuse_first(missing.any(axis=1), reason)

    def local_expectations(self) -> Estimates:
        """Words that these bases do not measure are given as exactly 0 in every state."""
        found = self.estimates()
        kept = self._measured_in_most(found)
        return Estimates(found.means * kept, np.where(kept, found.shots.clip(1), np.inf))

    def preparations(self) -> NoReturn:
        raise InputError(
            f"{self.kind.capitalize()} are records of measurements, so no circuit can prepare them "
            "and their fidelities are out of reach. Compare them by metric='correlations' or "
            "'observables'."
        )

    def require_weight(self, weight: int, subject: str, advice: str = "") -> None:
        """Refuse words that fewer than one shot in random bases is expected to match."""
        if 3 ** int(weight) > self.n_shots:
            raise InputError(
                f"{subject} {weight} qubits. The variance of a shadow's estimate grows as 3 to "
                f"that power, so it needs at least {3 ** int(weight):,} shots, and these have "
                f"{self.n_shots:,}.{advice}"
            )

    def _missing(self, found: Estimates, weights: np.ndarray) -> np.ndarray:
        """The (N, words) mask of words without a shot, where random bases would give some."""
        return (found.shots == 0) & (3.0**weights * _SURELY_SEEN <= self.shot_counts[:, None])

    def _measured_in_most(self, found: Estimates) -> np.ndarray:
        kept = ~_is_mostly_missing(found)
        if not kept.any():
            raise InputError(
                "The bases of these shots determine no Pauli word in most of the states. Measure "
                "all states in the same bases, or in enough random ones. For one basis "
                "throughout, use States.from_samples."
            )
        return kept

    def _allocate(self, n_words: int, n_totals: int = 2) -> np.ndarray:
        require_memory(
            64 * len(self) * n_words, "Estimating from the shots", "Take fewer states or qubits."
        )
        return np.zeros((n_totals, len(self), n_words))

    def __len__(self) -> int:
        return len(self.shot_counts)


def _is_mostly_missing(found: Estimates) -> np.ndarray:
    return (found.shots == 0).mean(axis=0) >= 0.5


def per_state(name: str, values: Any, axes: tuple[str, ...]) -> list[np.ndarray]:
    """An array with the named `axes` for each state, from one array or from a list of them.

    The last axis is the qubits, which must be as many in every state.
    """
    is_list = isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object)
    whole = values if is_list else np.atleast_1d(as_numbers(name, values))
    parts = [as_numbers(f"State {k} in {name}", part) for k, part in enumerate(whole)]
    if not parts:
        raise InputError(f"{name} must hold at least one state, but it is empty.")
    refuse_first(
        np.array([part.ndim != len(axes) or not part.size for part in parts]),
        lambda k: (
            f"has shape {parts[k].shape} in {name}, which must have shape (states, "
            f"{', '.join(axes)}), or be a list with an array for each state, of at least one shot"
        ),
    )
    require_one_width([part.shape[-1] for part in parts])
    return parts


def require_one_width(widths: Sequence[int]) -> None:
    """Refuse states whose numbers of qubits differ, or are too large."""
    refuse_first(
        np.array(widths) != widths[0],
        lambda k: f"has {widths[k]} qubits, unlike state 0 with {widths[0]}",
    )
    if widths[0] > MAX_QUBITS:
        raise TooLargeError(
            f"Measured states can have at most {MAX_QUBITS} qubits, but these have {widths[0]:,}. "
            "The qubits must be the last axis."
        )


def require_room(shot_counts: Sequence[int], n_qubits: int) -> None:
    """Refuse shots that the memory cannot hold."""
    size = 3 * len(shot_counts) * max(shot_counts) * n_qubits
    require_memory(size, "Holding the shots", "Take fewer shots.")


def require_codes(name: str, parts: list[np.ndarray], meaning: str, n_codes: int) -> None:
    """Refuse any value other than the whole numbers below `n_codes`."""

    def wrong(part: np.ndarray) -> np.ndarray:
        return part[np.logical_and.reduce([part != code for code in range(n_codes)])]

    refuse_first(
        np.array([wrong(part).size > 0 for part in parts]),
        lambda k: f"has {wrong(parts[k])[0]} among its {name}, which must be {meaning}",
    )
