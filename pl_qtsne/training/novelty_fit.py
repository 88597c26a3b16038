"""The features by which each kind of data is scored for novelty, and the fit of that score."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from pl_qtsne.analysis.novelty import Features, Novelty
from pl_qtsne.circuits.readouts import Word
from pl_qtsne.circuits.windows import draw_words
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.nn.scaling import ColumnScaler
from pl_qtsne.nn.shadow_input import ShadowInput
from pl_qtsne.states.base import Estimates
from pl_qtsne.training.data import TableData

_DRAWN_SHOTS, _DRAWN_POINTS, _MOST_DRAWS = 256, 600, 16
_MITIGATED_NOISE = 1.3  # of a shot on a chip, once its readout error is corrected
_SYSTEMATIC_ERROR = 0.1  # of a value that was divided by its signal s, in units of 1/s − 1
_LEAST_SIGNAL = 0.01


@contextmanager
def recording(layer: CircuitMap) -> Iterator[list[np.ndarray]]:
    """Keep the (points, words) values of each measurement that the layer makes in this block."""
    found, measure = [], layer._measure

    def recorded(*arguments: Any) -> torch.Tensor:
        values = measure(*arguments)
        found.append(values.numpy(force=True))
        return values

    vars(layer)["_measure"] = recorded
    try:
        yield found
    finally:
        del vars(layer)["_measure"]


@torch.no_grad()
def word_features(layer: Any, x: Any) -> Features:
    """The values of the layer's words for prepared points, from its device or the shadows."""
    words = layer.readouts.words
    if isinstance(x, ShadowInput):
        return Features(*(part.numpy() for part in x.read(layer.circuit, layer.weights, words)))
    return Features(layer._measure(x, words).numpy(), 1 / (layer.shots or np.inf))


def measured_features(values: Any, layer: CircuitMap, signals: np.ndarray | None) -> Features:
    """The features from a fit's last readout, which may hold further words after the layer's."""
    read = Features(values[:, : len(layer.readouts.words)], 1 / (layer.shots or np.inf))
    return read if signals is None else undamped(read, signals.mean(axis=0), is_new=False)


def undamped(read: Features, signals: np.ndarray, is_new: bool = True) -> Features:
    """A chip's values as an ideal device would give them. Only new ones count as biased."""
    factors = 1 / signals.clip(_LEAST_SIGNAL)
    magnified = read.noise * (np.where(factors > 1, _MITIGATED_NOISE, 1) * factors**2 - 1)
    return Features(read.values * factors, read.noise, magnified + is_new * _bias(factors))


def correlator_features(estimates: Estimates, factors: Any = 1.0) -> Features:
    """The features from correlators, which were multiplied by `factors` against damping."""
    is_read = estimates.shots > 0
    noise = is_read / estimates.shots.clip(1e-9)
    usual = noise.sum(axis=1, keepdims=True) / is_read.sum(axis=1, keepdims=True).clip(1)
    return Features(estimates.means, np.where(is_read, noise, usual), _bias(factors))


def row_features(scaler: ColumnScaler, rows: np.ndarray) -> Features:
    """The scaled rows. Beyond ±1 they grow as logarithms, as a rare column's range is a guess."""
    values = scaler.linear(rows)
    outside = values[is_outside := np.abs(values) > 1]
    values[is_outside] = np.copysign(1 + np.log(np.abs(outside)), outside)
    return Features(values)


def table_novelty(data: TableData) -> Novelty:
    """The score of a table's rows, with their columns scaled."""
    if data.are_distances:
        return Novelty.fit_distances(data.rows)
    return Novelty.fit(row_features(data.scaler, data.rows), outliers=data.outliers)


def readout_novelty(words: tuple[Word, ...], features: Features) -> Novelty:
    """The score of states, by the values of the trained circuit's words."""
    rng = np.random.default_rng(0)

    def errors(sample: np.ndarray) -> np.ndarray:
        count = min(-(-_DRAWN_POINTS // len(sample)), _MOST_DRAWS)
        values = np.tile(features.values[sample], (count, 1))
        drawn = draw_words(values, words, _DRAWN_SHOTS, rng)
        if np.any(features.noise):  # no state has such values, so their draws are off centre
            values = draw_words(values, words, 2**40, rng)
        return np.sqrt(_DRAWN_SHOTS) * (drawn - values).reshape(count, len(sample), -1)

    return Novelty.fit(features, errors)


def correlator_novelty(estimates: Estimates, resamples: list[np.ndarray]) -> Novelty:
    """The score of measured states. `resamples` are their correlators in bootstrap samples."""
    features = correlator_features(estimates)
    spread = np.sqrt(features.noise.mean(axis=1, keepdims=True)).clip(1e-12)
    return Novelty.fit(features, lambda sample: ((resamples - features.values) / spread)[:, sample])


def _bias(factors: Any) -> Any:
    return np.square(_SYSTEMATIC_ERROR * (factors - 1))
