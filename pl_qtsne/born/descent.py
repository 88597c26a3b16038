"""Preconditioned L-BFGS on eight starts at once, by SIMD.

The starts run in lockstep, so there is no inner line search. Each tries one step per iteration, and
a step that fails Armijo's test is rejected and the next one shortened. The kernels take their
arrays one by one, since numba dispatches on tuples more slowly.
"""

from typing import Any

import numpy as np

from pl_qtsne._kernels import simd
from pl_qtsne._kernels.simd import inlined, kernel, load, spread, store
from pl_qtsne.born.algebra import if_positive, overlap
from pl_qtsne.born.likelihood import Likelihood

_MEMORY = 4  # pairs of a step and the gradient's change; more converge no faster
COPIES = 2 * _MEMORY + 8  # of the point, that a descent holds at most
_METRIC_LIFE = 10  # iterations
_PATIENCE = 20  # iterations
_FIRST_GAIN = 0.05
_ARMIJO = 1e-4
_ROUNDING = 1e-13


def minimize(
    loss: Likelihood, start: np.ndarray, max_iter: int, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the (parameters, 8) final points and the (iterations + 1, 8) losses.

    Stops once no start, at its recent rate, would get `tol` below the best within `max_iter`.
    """
    point, gradient, trial, trial_gradient, work, direction = _zeros(6, len(start))
    steps, changes = _zeros(2, _MEMORY, len(start))
    value, trial_value, gain, step_size = _zeros(4, 1)
    curvatures, shares = _zeros(2, _MEMORY)
    point[:], gain[:], step_size[:] = start, _FIRST_GAIN, 1.0
    pairs = steps, changes, curvatures
    loss.evaluate(point, value, gradient)
    history = [value[0].copy()]
    for iteration in range(max_iter):
        if iteration % _METRIC_LIFE == 0:
            loss.norm.measure_metric(point)
        index = iteration % _MEMORY  # holds the oldest pair
        _first_loop(gradient, *pairs, index, shares, work)
        loss.norm.precondition(work, direction)
        _second_loop(point, direction, *pairs, index, shares, gain, step_size, trial)
        loss.evaluate(trial, trial_value, trial_gradient)
        _accept(
            point, value, gradient, trial, trial_value, trial_gradient, *pairs, index, step_size
        )
        loss.norm.precondition(changes[index], work)
        _fit_gain(changes[index], work, curvatures, index, gain)
        history.append(value[0].copy())
        if (iteration + 1) % _PATIENCE == 0:
            rate = (history[-1 - _PATIENCE] - history[-1]) / _PATIENCE
            if (history[-1] - rate * (max_iter - iteration)).min() > history[-1].min() - tol:
                break
    return point, np.array(history)


def _zeros(*shape: int) -> np.ndarray:
    array = simd.empty(shape)
    array[:] = 0
    return array


@inlined
def _inner(a: Any, b: Any) -> Any:
    return overlap(a, 0, b, 0, len(a) // 2)


@inlined
def _combine(out: Any, a: Any, factor: Any, b: Any) -> None:
    """out = a + factor · b"""
    for k in range(len(out)):
        store(out, k, load(a, k) + factor * load(b, k))


@kernel
def _first_loop(
    gradient: Any, steps: Any, changes: Any, curvatures: Any, oldest: int, shares: Any, out: Any
) -> None:
    """The first of L-BFGS's two loops. `curvatures` holds 1 / s·y, or 0 for a pair to skip."""
    for age in range(_MEMORY):
        k, rest = (oldest - 1 - age) % _MEMORY, out if age else gradient
        store(shares, k, load(curvatures, k) * _inner(steps[k], rest))
        _combine(out, rest, 0.0 - load(shares, k), changes[k])


@kernel
def _second_loop(
    point: Any,
    direction: Any,
    steps: Any,
    changes: Any,
    curvatures: Any,
    oldest: int,
    shares: Any,
    gain: Any,
    step_size: Any,
    trial: Any,
) -> None:
    """The second loop, and a step of the fraction `step_size` along its result."""
    _combine(direction, direction, load(gain, 0) - 1.0, direction)
    for rank in range(_MEMORY):
        k = (oldest + rank) % _MEMORY
        share = load(shares, k) - load(curvatures, k) * _inner(changes[k], direction)
        _combine(direction, direction, share, steps[k])
    _combine(trial, point, 0.0 - load(step_size, 0), direction)


@kernel
def _accept(
    point: Any,
    value: Any,
    gradient: Any,
    trial: Any,
    trial_value: Any,
    trial_gradient: Any,
    steps: Any,
    changes: Any,
    curvatures: Any,
    index: int,
    step_size: Any,
) -> None:
    """Move the starts whose trial is lower by enough, and record their pair in `index`."""
    step, change, zero = steps[index], changes[index], spread(0.0, point)
    _combine(step, trial, -1.0, point)
    _combine(change, trial_gradient, -1.0, gradient)
    curvature = _inner(step, change)
    margin = load(value, 0) + _ARMIJO * _inner(step, gradient) - load(trial_value, 0) + _ROUNDING
    margin = margin + 0.0 * curvature  # a gradient that is not finite fails the test
    for k in range(len(point)):
        store(point, k, if_positive(margin, load(trial, k), load(point, k)))
        store(gradient, k, if_positive(margin, load(trial_gradient, k), load(gradient, k)))
        store(step, k, if_positive(margin, load(step, k), zero))
        store(change, k, if_positive(margin, load(change, k), zero))
    store(value, 0, if_positive(margin, load(trial_value, 0), load(value, 0)))
    usable = if_positive(margin, curvature - _ROUNDING, zero)
    store(curvatures, index, if_positive(usable, 1.0 / curvature, zero))
    longer = 4.0 * load(step_size, 0)
    longer = if_positive(longer - 1.0, zero + 1.0, longer)
    store(step_size, 0, if_positive(margin, longer, 0.3 * load(step_size, 0)))


@kernel
def _fit_gain(change: Any, preconditioned: Any, curvatures: Any, index: int, gain: Any) -> None:
    """Scale the preconditioner H by s·y / y·Hy, the inverse curvature along the last step."""
    inverse = load(curvatures, index) * _inner(change, preconditioned)
    store(gain, 0, if_positive(inverse, 1.0 / inverse, load(gain, 0)))
