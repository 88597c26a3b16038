"""Stochastic parameter-shift: a sample of the shifted rows, in one batch with the plain rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.gradients.parameter_shift import shift_rule, shifted_rows, trainable_cones, word_mask

_FLOOR = 0.15  # the share of the draws that is spread evenly, so that any row can be drawn
_MAX_NUMBERS = 2**25  # in the batch; past this, fewer rows take more shots each


class Shift(NamedTuple):
    """Angles that can be shifted at once, because no word depends on two of them."""

    rule: np.ndarray  # (terms, 2), as `shift_rule` gives it
    param_indices: list[int]
    cones: np.ndarray  # (parameters, words), 1 where the word depends on the angle


class Derivatives(NamedTuple):
    """A sparse, unbiased estimate of d<word>/d(angle). Entries of one row and angle add up."""

    rows: np.ndarray
    param_indices: np.ndarray
    by_word: np.ndarray  # (entries, words)


@lru_cache(maxsize=64)
def shifts_of(structure: Structure, param_indices: tuple[int, ...]) -> list[Shift]:
    """Group the parameters that affect a word into few simultaneous shifts."""
    groups: list[tuple[np.ndarray, dict[Any, int]]] = []
    for gate, cone in trainable_cones(structure, param_indices).items():
        rule = shift_rule(gate.kind)
        for its_rule, members in groups:
            if not cone & sum(members.values()) and np.array_equal(rule, its_rule):
                members[gate.param_index] = cone
                break
        else:
            groups.append((rule, {gate.param_index: cone}))
    return [
        Shift(rule, list(members), np.array([word_mask(c, structure) for c in members.values()]))
        for rule, members in groups
    ]


def run_with_derivatives(
    run: Callable[[Batch], np.ndarray],
    rng: np.random.Generator,
    batch: Batch,
    wanted: np.ndarray,
    importance: np.ndarray,
    shots_per_shift: float,
    base_shots: int,
) -> tuple[np.ndarray, Derivatives]:
    """The (rows, words) expectation values, and an unbiased estimate of their derivatives.

    Each shift is made on a fixed number of rows, so the cost does not depend on the draw.

    Args:
        wanted: The (parameters,) mask of the trainable angles.
        importance: The (rows, words) expected squares of the loss's gradient by the values.
        shots_per_shift: The shots for all the rows and terms of one shift.
        base_shots: The shots of one shifted row. The batch's own shots are a multiple of it.
    """
    assert batch.shots is not None
    n_rows, n_words, table = len(batch), len(batch.structure.words), batch.table()
    shifts = shifts_of(batch.structure, tuple(np.flatnonzero(wanted).tolist()))
    width = (
        table.shape[1] + n_words + (0 if batch.amplitudes is None else batch.amplitudes.shape[1])
    )
    shots = base_shots * int(1 + len(shifts) * shots_per_shift / base_shots * width / _MAX_NUMBERS)

    sources, tables, bundles, draws = [np.arange(n_rows)], [table], [np.arange(n_rows)], []
    for shift in shifts:
        n_terms = len(shift.rule)
        sizes = np.sqrt((importance * shift.cones.sum(axis=0)).sum(axis=1))
        n_draws = max(1, round(shots_per_shift / shots / n_terms))
        rows, expected = _drawn(sizes, n_draws, rng)
        draws.append((rows, expected))
        sources.append(np.repeat(rows, n_terms))
        amounts = np.tile(shift.rule[:, 1], n_draws)
        tables.append(shifted_rows(table, sources[-1], shift.param_indices, amounts))
        bundles.append(bundles[-1][-1] + 1 + np.repeat(np.arange(n_draws), n_terms))
    every = np.concatenate(sources)
    together = replace(
        batch.take(every),
        shared=np.zeros(0),
        varying=np.vstack(tables),
        shots=np.concatenate([batch.shots, np.full(len(every) - n_rows, shots)]),
        bundles=np.concatenate(bundles),
    )
    values, *shifted = np.split(run(together), np.cumsum(list(map(len, sources)))[:-1])

    parts = [Derivatives(np.zeros(0, dtype=int), np.zeros(0, dtype=int), np.zeros((0, n_words)))]
    for shift, (rows, expected), read in zip(shifts, draws, shifted, strict=True):
        by_term = read.reshape(len(rows), len(shift.rule), n_words)
        gradients = np.einsum("rtw,t->rw", by_term, shift.rule[:, 0]) / expected[:, None]
        for param_index, cone in zip(shift.param_indices, shift.cones, strict=True):
            parts.append(Derivatives(rows, np.full(len(rows), param_index), gradients * cone))
    return values, Derivatives(*map(np.concatenate, zip(*parts, strict=True)))


def _drawn(
    sizes: np.ndarray, n_draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Systematic sampling: `n_draws` rows in proportion to `sizes`, and their expected counts.

    The draws are evenly spaced from one random start, which scatters less than independent ones.
    """
    shares = sizes / sizes.sum() if sizes.any() else np.full(len(sizes), 1 / len(sizes))
    expected = n_draws * ((1 - _FLOOR) * shares + _FLOOR / len(sizes))
    rows = np.searchsorted(np.cumsum(expected)[:-1], rng.random() + np.arange(n_draws), "right")
    return rows, expected[rows]
