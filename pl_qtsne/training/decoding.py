"""The training of a decoder, after its map and without a device."""

import copy
import warnings
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd

from pl_qtsne._kernels.bridge import backpropagate, numbers
from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.errors import InputError, MapWarning, require_flag
from pl_qtsne.nn.decoder import MAX_LAYERS, Decoder, StateDecoder
from pl_qtsne.progress import Task, showing
from pl_qtsne.seeds import random_sample
from pl_qtsne.states.base import States
from pl_qtsne.training.data import TableData
from pl_qtsne.training.decoder_targets import StateTargets, require_decodable
from pl_qtsne.training.optimizers import Adam
from pl_qtsne.training.schedule import Schedule

# From positions in the training set and their (batch, outputs) outputs to the loss's gradient.
Gradient = Callable[[np.ndarray, np.ndarray], np.ndarray]
# From the map's points to their decoder.
Training = Callable[[np.ndarray], Decoder | None]

_RATE = 0.015
_ROW_STEPS, _ROW_BATCH, _MOST_ROWS, _MOST_COMPONENTS = 2000, 64, 20_000, 64
_ROW_JITTER, _STATE_JITTER = 0.6, 0.15  # of the points, in mean spacings; against overfitting
_STATE_BATCH, _TRIAL_STEPS, _LONG_STEPS, _JUDGED_STATES = 16, 120, 1000, 200
_WORK = 5e4  # multiplications of one overlap, beyond which fewer are evaluated
_SPREADS = (0.1, 0.25, 0.5)  # of the angles of a new layer, for each start
_N_RESTARTS, _RANDOM_SPREAD, _MOST_QUBITS_FOR_RESTART = 2, 1.5, 14
_LOSS = attrgetter("loss")
_USUAL_LAYERS, _LEAST_GAIN = 3, 0.1
_ENOUGH, _POOR = 0.999, 0.9  # mean fidelities


def require_decoder_input(params: Any, X: Any, distances: Any) -> None:
    """Refuse the kinds of data that cannot have a decoder, if one is wanted."""
    if not require_flag("decoder", params.decoder):
        return
    if isinstance(X, States):
        require_decodable(X)
    elif params.metric == "precomputed" and distances is None:
        raise InputError(
            "With metric='precomputed', X holds only distances, so a decoder has no rows to give "
            "back. Pass the rows as X and the matrix as distances=, or set decoder=False."
        )


def decoder_training(params: Any, data: Any) -> Training:
    """What trains the decoder once there is a map. It takes `States` or `TrainingData`.

    Anything that could refuse the data runs now, before the map is trained or paid for.
    """
    if not params.decoder:
        return lambda _: None
    if isinstance(data, TableData):
        return partial(_fit_rows, data)
    states = data if isinstance(data, States) else data.points
    return partial(_fit_states, StateTargets(states), params.verbose)


@one_blas_thread()
def _fit_rows(data: TableData, points: np.ndarray) -> Decoder:
    """Least squares on the leading principal components of the scaled rows."""
    usual = np.delete(np.arange(len(points)), data.outliers)
    sample = usual[random_sample(len(usual), _MOST_ROWS)]
    rows, points = data.rows[sample], points[sample]
    scaled = data.scaler.linear(rows)
    scaled -= scaled.mean(axis=0)
    axes = randomized_svd(scaled, min(_MOST_COMPONENTS, *scaled.shape), random_state=0)[2]
    targets = scaled @ axes.T
    size = np.sqrt(np.square(targets).mean(axis=0).max()) or 1.0
    fitted = _centred(Decoder(len(axes), points.shape[1], random_state=0), points)
    jitter = _ROW_JITTER
    rng, targets = np.random.default_rng(0), targets / size
    _descend(
        fitted, points, lambda k, out: out - targets[k], _ROW_STEPS, _ROW_BATCH, _RATE, rng, jitter
    )

    # The way back to the table's units is linear, so it joins the last layer.
    decoder, state = Decoder(rows.shape[1], points.shape[1]), fitted.state_dict()
    is_constant = ~np.isfinite(data.scaler.unit)
    to_units = torch.from_numpy(size * axes * np.where(is_constant, 0, data.scaler.unit))
    mean = torch.from_numpy(np.where(is_constant, rows[0], (rows / len(rows)).sum(axis=0)))
    errors = size * fitted.decode(points) @ axes - scaled
    state |= {"last": state["last"] @ to_units, "offset": mean + state["offset"] @ to_units}
    state["score"] = torch.tensor(1 - np.square(errors).sum() / (np.square(scaled).sum() or np.inf))
    decoder.load_state_dict(state)
    return decoder.eval()


@one_blas_thread()
def _fit_states(targets: StateTargets, verbose: bool | str, points: np.ndarray) -> StateDecoder:
    """The decoder of states with these points, and its mean fidelity as its `score`."""
    with showing("Training the decoder", verbose) as task:
        search = _Search(targets, points, task)
        decoder = search.polished(search.grown())
    angles = Decoder.decode(decoder, points[targets.sample])
    decoder.set_score(targets.fidelities(decoder.n_layers, angles).mean())
    return decoder.eval()


class _Trial(NamedTuple):
    loss: float  # the mean of −log F
    decoder: StateDecoder


class _Search:
    """Trains decoders of more and more layers, each from several starts."""

    def __init__(self, targets: StateTargets, points: np.ndarray, task: Task) -> None:
        self._targets, self._points, self._task = targets, points[targets.sample], task
        self._n_qubits, self._rng = len(targets.order), np.random.default_rng(0)

    def grown(self) -> _Trial:
        """A briefly trained decoder, with as many layers as help."""
        best = self._trained(self._start(0, _SPREADS[0]), 2 * _TRIAL_STEPS)
        for n_layers in range(1, 1 + min(MAX_LAYERS, self._n_qubits - 1)):
            if best.loss < -np.log(_ENOUGH if n_layers <= _USUAL_LAYERS else _POOR):
                break
            starts = [self._start(n_layers, spread, best.decoder) for spread in _SPREADS]
            trials = [self._trained(start, _TRIAL_STEPS) for start in starts]
            found = self._trained(min(trials, key=_LOSS).decoder, 2 * _TRIAL_STEPS)
            if n_layers > 1 and found.loss > (1 - _LEAST_GAIN) * best.loss:
                break
            best = found
        return best

    def polished(self, grown: _Trial) -> StateDecoder:
        """After longer training. On a short chain, random angles often end in a better minimum."""
        best, n_layers = self._trained(grown.decoder, _LONG_STEPS), grown.decoder.n_layers
        if best.loss > -np.log(_ENOUGH):
            is_short = n_layers > 1 and self._n_qubits <= _MOST_QUBITS_FOR_RESTART
            for _ in range(_N_RESTARTS * is_short):
                restart = self._trained(self._start(n_layers, _RANDOM_SPREAD), _LONG_STEPS)
                best = min(best, restart, key=_LOSS)
            best = self._trained(best.decoder, 2 * _LONG_STEPS, _RATE / 2)
        return min(best, grown, key=_LOSS).decoder

    def _start(
        self, n_layers: int, spread: float, shallower: StateDecoder | None = None
    ) -> StateDecoder:
        """Angles scattered round those of one state's MPS, of a shallower decoder, or of 0."""
        targets, rng = self._targets, self._rng
        decoder = StateDecoder(
            self._n_qubits,
            self._points.shape[1],
            n_layers=n_layers,
            is_real=targets.is_real,
            wire_order=targets.order,
            random_state=rng,
        )
        angles = numbers(decoder.offset)
        angles[:] = rng.normal(0, spread, len(angles))
        if n_layers <= 1:
            angles += targets.start(int(rng.integers(len(self._points))), n_layers)
        elif shallower is not None:
            decoder.take_over(shallower)
        return _centred(decoder, self._points)

    def _trained(self, start: StateDecoder, n_steps: int, rate: float = _RATE) -> _Trial:
        decoder, objective = copy.deepcopy(start), self._targets.objective(start.n_layers)
        share = min(1.0, _WORK / objective.work) ** 0.5
        batch, steps = max(round(share * _STATE_BATCH), 4), round(max(share, 0.4) * n_steps)
        _descend(
            decoder, self._points, objective.gradient, steps, batch, rate, self._rng, _STATE_JITTER
        )
        loss = objective.losses(Decoder.decode(decoder, self._points[:_JUDGED_STATES])).mean()
        n_gates = decoder.n_two_qubit_gates
        self._task.detail = f"{n_gates} CZs, fidelity {np.exp(-loss):.4f}"
        return _Trial(float(loss), decoder)


def warn_if_poor(decoder: Decoder | None) -> None:
    """Say so if a decoder does not give even its training states back."""
    if isinstance(decoder, StateDecoder) and decoder.score < _POOR:
        warnings.warn(
            f"The decoder gives the training states back with a mean fidelity of only "
            f"{decoder.score:.3g}, with {decoder.n_two_qubit_gates} two-qubit gates. They differ "
            "in more ways than the map has dimensions, or are too entangled for a shallow circuit.",
            MapWarning,
            stacklevel=3,
        )


def _centred(decoder: Any, points: np.ndarray) -> Any:
    decoder.centre.copy_(torch.from_numpy(points.mean(axis=0)))
    decoder.spread.fill_(np.sqrt(points.var(axis=0).mean()) or 1)
    return decoder


@torch.enable_grad()
def _descend(
    decoder: Decoder,
    points: np.ndarray,
    gradient: Gradient,
    n_steps: int,
    batch: int,
    rate: float,
    rng: np.random.Generator,
    jitter: float,
) -> None:
    optimizer = Adam(decoder, rate)
    jitter *= float(decoder.spread) / len(points) ** (1 / min(points.shape[1], 2))
    for step in Schedule(n_steps).steps([]):
        rows = rng.integers(len(points), size=batch)
        outputs = decoder(torch.from_numpy(rng.normal(points[rows], jitter)))
        backpropagate(outputs, gradient(rows, numbers(outputs)))
        optimizer.step(step.rate, lambda: None)
        optimizer.zero_grad()
