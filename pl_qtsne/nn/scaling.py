"""Bringing a table's columns into [-1, 1], and new rows back to where the circuit was trained."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pl_qtsne.errors import OutOfRangeWarning
from pl_qtsne.nn.rebuilding import rebuilt
from pl_qtsne.seeds import even_sample
from pl_qtsne.tsne.neighbours import nearest_anchors

_ROUNDING = 8 * np.finfo(float).eps
_MAX_ANCHORS = 1000
_MAX_REBUILT_FROM = (5000, 2**24)  # rows, and cells; more rows train a map that needs no such help
_FAR = 0.5  # beyond the range, in scaled units: a quarter of a column's width
_LONGEST_OVERSHOOT = 2.0  # so that one wild cell does not outvote all the others


@dataclass(frozen=True, eq=False)
class ColumnScaler:
    """x ↦ (x − centre) / unit, for the training range [lowest, highest] of each column.

    Angles wrap round, and even the corners of the range are places that training never saw. So a
    row outside the range is moved to its edge, and from there towards the nearest training row.
    """

    lowest: np.ndarray
    highest: np.ndarray
    unit: np.ndarray  # infinite for a constant column, which then always gives 0
    anchors: np.ndarray  # training rows: all, or even samples of all and of the columns' extremes
    rebuilds: bool = False  # whether each new row becomes a blend of near anchors

    @classmethod
    def of(cls, rows: np.ndarray, each_column: bool) -> "ColumnScaler":
        """Scale each column by its own range, or all by the widest, which keeps their ratios."""
        lowest, highest = rows.min(axis=0), rows.max(axis=0)
        half = highest / 2 - lowest / 2
        varies = half > _ROUNDING * np.abs(highest)
        unit = half if each_column else half.max(where=varies, initial=0)
        sample = even_sample(len(rows), _MAX_ANCHORS)
        extremes = np.unique([rows.argmin(axis=0), rows.argmax(axis=0)])
        chosen = np.union1d(sample, extremes[:: -(-len(extremes) // _MAX_ANCHORS)])
        return cls(lowest, highest, np.where(varies, unit, np.inf), rows[chosen])

    def rebuilding_from(self, rows: np.ndarray) -> "ColumnScaler":
        """The scaler for a model that mixes the columns of these training rows."""
        most_rows, most_cells = _MAX_REBUILT_FROM
        if len(rows) > most_rows or rows.size > most_cells:
            return self
        return replace(self, anchors=rows.copy(), rebuilds=True)

    @property
    def centre(self) -> np.ndarray:
        return self.lowest / 2 + self.highest / 2

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The circuit's inputs for rows of data."""
        scaled = self._within_range(rows)
        return rebuilt(scaled, self._scaled_anchors) if self.rebuilds else scaled

    @cached_property
    def _scaled_anchors(self) -> np.ndarray:
        return self._scale(self.anchors)

    def _within_range(self, rows: np.ndarray) -> np.ndarray:
        inside = np.clip(rows, self.lowest, self.highest)
        scaled = self._scale(inside)
        outside = np.flatnonzero((rows != inside).any(axis=1))
        if not len(outside):
            return scaled
        with np.errstate(over="ignore"):
            overshoot = (rows[outside] / 2 - inside[outside] / 2) / self.unit * 2
        overshoot = overshoot.clip(-1e100, 1e100)
        length = np.linalg.norm(overshoot, axis=1, keepdims=True)
        targets = scaled[outside] + overshoot / np.maximum(1, length / _LONGEST_OVERSHOOT)
        anchors = self._scaled_anchors
        nearest = anchors[nearest_anchors(targets, anchors, 1)[:, 0]]
        pull = np.minimum(1, np.abs(overshoot).max(axis=1, keepdims=True) / _FAR)
        scaled[outside] = (1 - pull) * scaled[outside] + pull * nearest
        if len(far := outside[pull[:, 0] == 1]):
            warnings.warn(
                f"{len(far)} of {len(rows)} rows lie far outside the range of the training data, "
                "so each is drawn on top of a near training row. Check their units, or fit again "
                "with them included.",
                OutOfRangeWarning,
                stacklevel=5,
            )
        return scaled

    def _scale(self, inside: np.ndarray) -> np.ndarray:
        return np.clip((inside - self.centre) / self.unit, -1, 1)
