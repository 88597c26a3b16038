"""Randomized measurements: many shots after each of several layers of one-qubit rotations.

After rotations u, Z on a qubit measures n·σ = u†Zu. The mean parity of k qubits in a setting is
then linear in the 3^k Pauli words on them, which are found by least squares over the settings.
Unlike the inverse-channel estimate, that needs no particular distribution of the rotations.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.circuits.readouts import PAULIS, Word, local_words
from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.states.base import Estimates, States, as_numbers, refuse_first
from pl_qtsne.states.measured import BITS, MeasuredStates, per_state, require_codes, require_room
from pl_qtsne.states.shadows import Shadows, padded_codes

MAX_WEIGHT = 6
_TOLERANCE = 1e-3  # of unitaries that were saved with a few decimals


class RotatedShots(MeasuredStates):
    """For each state, (settings, shots, n) `bits` and the (settings, n, 3) measured `axes`."""

    kind = "randomized measurements"

    def __init__(self, bits: list[np.ndarray], axes: list[np.ndarray]) -> None:
        super().__init__(bits[0].shape[2], np.array([part[..., 0].size for part in bits]))
        self.bits, self.axes = bits, axes

    def identity(self) -> list[Any]:
        return [self.n_qubits, self.bits, self.axes]

    def estimates(self, words: Sequence[Word] | None = None) -> Estimates:
        words = local_words(self.n_qubits) if words is None else words
        means, shots = self._allocate(len(words))
        for weight in set(map(len, words)):
            if weight > MAX_WEIGHT:
                raise TooLargeError(
                    f"An observable acts on {weight} qubits, and the limit after general "
                    f"rotations is {MAX_WEIGHT}."
                )
            members = [k for k, word in enumerate(words) if len(word) == weight]
            wires = [[wire for wire, _ in words[k]] for k in members]
            supports, rows = np.unique(wires, axis=0, return_inverse=True)
            digits = [["XYZ".index(pauli) for _, pauli in words[k]] for k in members]
            columns = np.array(digits) @ 3 ** np.arange(weight)[::-1]
            for state, (bits, axes) in enumerate(zip(self.bits, self.axes, strict=True)):
                size = bits[..., 0].size * weight + 3**weight * (len(bits) + 3**weight)
                chunks = row_chunks(len(supports), size)
                found = np.hstack([_least_squares(bits, axes, supports[c]) for c in chunks])
                means[state, members], shots[state, members] = found[:, rows, columns]
        return Estimates(means, shots)

    def resampled(self, rng: np.random.Generator) -> "RotatedShots":
        """Settings are drawn where each has one shot, and else the shots within each setting."""
        bits, axes = [], []
        for own, turns in zip(self.bits, self.axes, strict=True):
            n_settings, n_shots, _ = own.shape
            rows = (
                np.arange(n_settings)
                if n_shots > 1
                else rng.integers(n_settings, size=(n_settings,))
            )
            bits.append(own[rows[:, None], rng.integers(n_shots, size=own.shape[:2])])
            axes.append(turns[rows])
        return RotatedShots(bits, axes)

    def _take(self, rows: np.ndarray) -> States:
        return RotatedShots([self.bits[k] for k in rows], [self.axes[k] for k in rows])


def _least_squares(bits: np.ndarray, axes: np.ndarray, supports: np.ndarray) -> np.ndarray:
    """The (2, supports, 3^k) means and effective shots of the words on (supports, k) wires."""
    n_settings, n_shots, _ = bits.shape
    by_wire, odd = bits.transpose(2, 0, 1), np.zeros((len(supports), n_settings, n_shots), np.uint8)
    design = np.ones((len(supports), n_settings, 1))
    for wires in supports.T:
        odd ^= by_wire[wires]
        factor = axes[:, wires].swapaxes(0, 1)
        design = (design[..., None] * factor[:, :, None]).reshape(len(supports), n_settings, -1)
    sums = n_shots - 2.0 * odd.sum(axis=2)
    # The ridge is a prior variance of 1, which no Pauli word exceeds.
    covariance = np.linalg.inv(n_shots * design.mT @ design + np.eye(design.shape[2]))
    means = (covariance @ (design.mT @ sums[..., None]))[..., 0]
    variances = covariance.diagonal(axis1=1, axis2=2)
    is_determined = (covariance**2).sum(axis=2) < variances / 2  # the prior's part of the error
    return np.stack([means, 1 / variances]) * is_determined


def checked_rotations(bits: Any, unitaries: Any) -> MeasuredStates:
    """Shots from (N, settings, shots, n) bits and the (N, settings, n, 2, 2) rotations before Z."""
    outcomes = per_state("bits", bits, ("settings", "shots", "qubits"))
    require_room([part[..., 0].size for part in outcomes], outcomes[0].shape[2])
    require_codes("bits", outcomes, BITS, 2)
    if not isinstance(unitaries, list | tuple):
        unitaries = np.atleast_1d(as_numbers("unitaries", unitaries))
    turns = [as_numbers("unitaries", part) for part in unitaries]
    if turns and turns[0].ndim == 3:  # one set of rotations for all states
        turns = [as_numbers("unitaries", turns)] * len(outcomes)
    if len(turns) != len(outcomes):
        raise InputError(f"bits holds {len(outcomes)} states, but unitaries {len(turns)}.")
    shapes = [(*part.shape[::2], 2, 2) for part in outcomes]
    refuse_first(
        np.array([u.shape != shape for u, shape in zip(turns, shapes, strict=True)]),
        lambda k: (
            f"has unitaries of shape {turns[k].shape}, but its bits need (settings, qubits, 2, 2) "
            f"= {shapes[k]}"
        ),
    )
    refuse_first(
        np.array([not np.allclose(u @ u.conj().mT, np.eye(2), 0, _TOLERANCE) for u in turns]),
        lambda _: "has a matrix among its unitaries that is not unitary",
    )
    axes = [np.einsum("sqij,aji->sqa", u.conj().mT @ PAULIS[3] @ u, PAULIS[1:]).real for u in turns]
    axes = [part / np.linalg.norm(part, axis=2, keepdims=True) for part in axes]
    outcomes = [part.real.astype(np.uint8) for part in outcomes]
    if all(np.allclose(part, part.round(), 0, _TOLERANCE) for part in axes):
        return _in_pauli_bases(outcomes, axes)
    return RotatedShots(outcomes, axes)


def _in_pauli_bases(bits: list[np.ndarray], axes: list[np.ndarray]) -> Shadows:
    """Shadows from shots whose axes are all ±X, ±Y or ±Z."""
    outcomes, recipes = [], []
    for part, own in zip(bits, axes, strict=True):
        outcomes.append((part ^ (own.sum(axis=2) < 0)[:, None]).reshape(-1, part.shape[2]))
        recipes.append(np.abs(own).argmax(axis=2).repeat(part.shape[1], axis=0))
    return Shadows(padded_codes(outcomes, recipes))
