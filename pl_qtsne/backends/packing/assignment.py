"""Assignment of a batch's rows to the copies of a circuit, all at one shot count."""

from typing import NamedTuple

import numpy as np

from pl_qtsne.errors import InputError, require_memory

EMPTY = -1
_LEAST_PIECE = 128  # shots. Smaller pieces mean more bindings to send, for little more spreading
_LEAST_DIVISOR = 16  # shots. A smaller one that the rows' shots have in common is taken for chance


class Assignment(NamedTuple):
    """The row of the batch that each copy runs in each row of a Pub, or EMPTY."""

    rows: np.ndarray  # (rows of the Pub, copies)
    shots: int  # of each row of the Pub

    @property
    def executions(self) -> int:
        return len(self.rows) * self.shots

    def means(self, values: np.ndarray, n_rows: int) -> np.ndarray:
        """The (n_rows, words) means of (rows of the Pub, copies, words) values, by batch row."""
        taken = self.rows != EMPTY
        rows = self.rows[taken]
        totals = [np.bincount(rows, column, n_rows) for column in values[taken].T]
        return np.column_stack(totals) / np.bincount(rows, minlength=n_rows)[:, None]


def assign_rows(
    table: np.ndarray, shots: np.ndarray, bundles: np.ndarray, usable: np.ndarray
) -> Assignment:
    """Repeat each row until it has its shots, with a bundle's rows always on the same copy.

    The cost follows from the shots, the sizes of the bundles and the number of copies. Where some
    copies are not `usable`, the others take their rows with fewer shots, and the cost is no higher.
    """
    base = base_shots(shots, len(usable))
    repeats = -(-shots // base)
    n_bytes = 24 * int(repeats.sum()) * (table.shape[1] + 1)
    require_memory(n_bytes, "Packing these rows", "Give them less unequal numbers of shots.")
    groups = _repeated_bundles(table, repeats, bundles)
    planned = Assignment(_filled(groups, len(usable)), base)
    if usable.all():
        return planned
    crowded = _filled(groups, int(usable.sum()))
    rows = np.full((len(crowded), len(usable)), EMPTY)
    rows[:, usable] = crowded
    return Assignment(rows, max(1, planned.executions // len(rows)))


def base_shots(shots: np.ndarray, n_copies: int) -> int:
    """The shots of one row of the Pub. A batch row's shots are rounded up to a multiple of it."""
    least, unit = int(shots.min()), int(np.gcd.reduce(shots))
    if unit < _LEAST_DIVISOR:
        unit = least
    return -(-unit // max(1, min(n_copies, unit // _LEAST_PIECE)))


def _repeated_bundles(
    table: np.ndarray, repeats: np.ndarray, bundles: np.ndarray
) -> list[np.ndarray]:
    """For each size of bundle, largest first, the (groups, size) rows that go to a copy together.

    The repeats of a bundle follow each other, as do bundles that begin with equal rows, and so
    they go to different copies.
    """
    by_bundle = np.argsort(bundles, kind="stable")
    _, starts, sizes = np.unique(bundles[by_bundle], return_index=True, return_counts=True)
    marks = (table * np.sin(np.arange(1, table.shape[1] + 1))).sum(axis=1)
    _, first, kinds = np.unique(marks, return_index=True, return_inverse=True)
    groups = []
    for size in np.unique(sizes)[::-1]:
        members = by_bundle[starts[sizes == size, None] + np.arange(size)]
        if (repeats[members] != repeats[members[:, :1]]).any():
            raise InputError("The rows of one bundle must have equal shots.")
        members = members[np.argsort(first[kinds[members[:, 0]]], kind="stable")]
        groups.append(np.repeat(members, repeats[members[:, 0]], axis=0))
    return groups


def _filled(groups: list[np.ndarray], n_copies: int) -> np.ndarray:
    """The (rows of the Pub, copies) table. Each group of rows goes to the least loaded copy."""
    loads, positions = np.zeros(n_copies, dtype=int), []
    for members in groups:
        n_groups, size = members.shape
        n_rounds = n_groups // n_copies + int(np.ptp(loads)) + 1
        starts = (loads + size * np.arange(n_rounds)[:, None]).ravel()
        chosen = np.argsort(starts, kind="stable")[:n_groups]
        positions.append((starts[chosen, None] + np.arange(size), chosen[:, None] % n_copies))
        loads += size * np.bincount(chosen % n_copies, minlength=n_copies)
    rows = np.full((loads.max(), n_copies), EMPTY)
    for places, members in zip(positions, groups, strict=True):
        rows[places] = members
    return rows
