"""Kernels for the overlap of one circuit with one MPS: its value, environments and maximum.

A target is its conjugated tensors in one flat array, each as (2, left, right), and its (sites + 1,)
bond dimensions. The circuit is its (gates, 2, 2) one-qubit gates, which have determinant 1.
"""

from typing import NamedTuple

import numpy as np

from pl_qtsne.loading import blocks
from pl_qtsne.loading.blocks import allocating, inner, kernel
from pl_qtsne.loading.layout import Contraction
from pl_qtsne.mps.tensors import Mps

_MEMORY, _WINDOW, _ARMIJO, _MAX_HALVINGS = 12, 10, 1e-4, 20
_EXACT = 1e-11  # of −log F


class Network(NamedTuple):
    """A contraction with one target, and the memory for it."""

    steps: np.ndarray
    terms: np.ndarray
    nodes: np.ndarray
    target: np.ndarray
    places: np.ndarray  # (steps + 1, 3): where its tensor starts, its bond, where its site starts
    forward: np.ndarray  # the contraction of everything before each step
    backward: np.ndarray  # and of everything from it on
    matrices: np.ndarray  # (nodes, 4, 4); a first gate's column is in the first row
    environments: np.ndarray


class Target(NamedTuple):
    """A normalised MPS as the kernels read it."""

    entries: np.ndarray
    bonds: np.ndarray

    @classmethod
    def of(cls, tensors: Mps, dtype: np.dtype) -> "Target":
        entries = np.concatenate([tensor.swapaxes(0, 1).ravel() for tensor in tensors], dtype=dtype)
        return cls(entries.conj(), np.array([*map(len, tensors), 1]))

    def network(self, contraction: Contraction) -> Network:
        steps, terms, nodes = contraction
        n_absorbed = np.append(0, np.cumsum(steps[:, 0] < 0))
        bonds = self.bonds[n_absorbed]
        ends = np.cumsum(bonds * np.append(1, steps[:, 3]))
        site_starts = np.append(0, np.cumsum(2 * self.bonds[:-1] * self.bonds[1:]))
        places = np.column_stack([np.append(0, ends[:-1]), bonds, site_starts[n_absorbed]])
        tensors = np.empty((2, ends[-1]), self.entries.dtype)
        matrices = np.zeros((2, len(nodes), 4, 4), self.entries.dtype)
        return Network(steps, terms, nodes, self.entries, places, *tensors, *matrices)


@inner
def _advance(net: Network, first: int, last: int) -> None:
    """Fill the forward tensors after these steps. Unsigned indices let the loops vectorise."""
    steps, terms, places, forward = net.steps, net.terms, net.places, net.forward
    target, matrices = net.target, net.matrices
    for step in range(first, last):
        node, here, there = steps[step, 0], places[step, 0], places[step + 1, 0]
        left, right = places[step, 1], places[step + 1, 1]
        for k in range(steps[step, 3] * right):
            forward[np.uint64(there + k)] = 0
        for term in range(steps[step, 1], steps[step, 2]):
            source, sink = here + terms[term, 0] * left, there + terms[term, 1] * right
            entry = terms[term, 2]
            if node >= 0:
                factor = matrices[node, entry >> 2, entry & 3]
                for k in range(left):
                    forward[np.uint64(sink + k)] += factor * forward[np.uint64(source + k)]
                continue
            for i in range(left):
                factor, row = forward[source + i], places[step, 2] + (entry * left + i) * right
                for k in range(right):
                    forward[np.uint64(sink + k)] += factor * target[np.uint64(row + k)]


@inner
def _retreat(net: Network, first: int, last: int) -> None:
    """Fill the backward tensors before these steps, and the environments of their nodes."""
    steps, terms, places, forward = net.steps, net.terms, net.places, net.forward
    target, matrices, backward = net.target, net.matrices, net.backward
    environments = net.environments
    for step in range(last - 1, first - 1, -1):
        node, here, there = steps[step, 0], places[step, 0], places[step + 1, 0]
        left, right = places[step, 1], places[step + 1, 1]
        for k in range(here, there):
            backward[np.uint64(k)] = 0
        for k in range(16 if node >= 0 else 0):
            environments[node, k >> 2, k & 3] = 0
        for term in range(steps[step, 1], steps[step, 2]):
            source, sink = here + terms[term, 0] * left, there + terms[term, 1] * right
            entry = terms[term, 2]
            if node >= 0:
                factor, total = matrices[node, entry >> 2, entry & 3], forward[0] * 0
                for k in range(left):
                    value = backward[np.uint64(sink + k)]
                    total += forward[np.uint64(source + k)] * value
                    backward[np.uint64(source + k)] += factor * value
                environments[node, entry >> 2, entry & 3] += total
                continue
            for i in range(left):
                total, row = forward[0] * 0, places[step, 2] + (entry * left + i) * right
                for k in range(right):
                    total += target[np.uint64(row + k)] * backward[np.uint64(sink + k)]
                backward[source + i] += total


@kernel
def loss_of(net: Network, gates: np.ndarray) -> float:
    """−log F for the fidelity F, at most that of an overlap of 1e-300."""
    nodes, matrices = net.nodes, net.matrices
    for node in range(len(nodes)):
        if nodes[node, 1]:
            blocks.multiply(gates, nodes[node, 0], nodes[node, 1], np.intp(0), matrices[node])
        else:
            matrices[node, 0, 0], matrices[node, 0, 1] = gates[node, 0, 0], gates[node, 1, 0]
    net.forward[0] = 1
    _advance(net, np.intp(0), len(net.steps))
    return -2 * np.log(max(abs(net.forward[-1]), 1e-300))


@kernel
def find_environments(net: Network) -> None:
    """After `loss_of`, set the environments, scaled so that the overlap is 1."""
    overlap = net.forward[-1]
    net.backward[-1] = 1 / overlap if abs(overlap) > 1e-300 else 0
    _retreat(net, np.intp(0), len(net.steps))


@allocating
def refit(net: Network, sizes: np.ndarray, starts: np.ndarray, fitted: np.ndarray) -> None:
    """After `find_environments`, fit each node whose CZ count differs in `sizes`, into `fitted`.

    Each sees those before it as they have become, or together they could lose the whole overlap.
    """
    for step in range(len(net.steps)):
        node = net.steps[step, 0]
        if node >= 0 and sizes[node] != net.nodes[node, 1]:
            _retreat(net, step, step + 1)
            environment = net.environments[node]
            size = 1e-300
            for k in range(16):
                size = max(size, abs(environment[k >> 2, k & 3]))
            for k in range(16):
                environment[k >> 2, k & 3] /= size
            blocks.fit(environment, sizes[node], starts, fitted[node], net.matrices[node])
        _advance(net, step, step + 1)


@inner
def _loss_at(net: Network, point: np.ndarray, gates: np.ndarray) -> float:
    """The loss for gates whose first columns are the pairs in `point`, normalised."""
    for k in range(len(gates)):
        a, b = point[2 * k], point[2 * k + 1]
        scale = 1 / np.sqrt((a * np.conj(a) + b * np.conj(b)).real)
        gates[k, 0, 0], gates[k, 0, 1] = a * scale, -np.conj(b) * scale
        gates[k, 1, 0], gates[k, 1, 1] = b * scale, np.conj(a) * scale
    return loss_of(net, gates)


@inner
def _gradient(
    net: Network,
    point: np.ndarray,
    gates: np.ndarray,
    by_gate: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    find_environments(net)
    nodes, matrices, environments = net.nodes, net.matrices, net.environments
    for node in range(len(nodes)):
        first, n_cz = nodes[node, 0], nodes[node, 1]
        if n_cz:
            blocks.differentiate(
                environments[node], matrices[node], gates, first, n_cz, by_gate, scratch
            )
        else:
            by_gate[node, 0, 0] = environments[node, 0, 0]
            by_gate[node, 1, 0] = environments[node, 0, 1]
    for k in range(len(gates)):
        a, b = gates[k, 0, 0], gates[k, 1, 0]
        by_a = np.conj(by_gate[k, 0, 0]) + by_gate[k, 1, 1]
        by_b = np.conj(by_gate[k, 1, 0]) - by_gate[k, 0, 1]
        radial = (np.conj(a) * by_a + np.conj(b) * by_b).real
        scale = -2 / (np.conj(a) * point[2 * k] + np.conj(b) * point[2 * k + 1]).real
        out[2 * k], out[2 * k + 1] = scale * (by_a - radial * a), scale * (by_b - radial * b)


@inner
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for k in range(len(a)):
        total += (np.conj(a[k]) * b[k]).real
    return total


@inner
def _add(a: np.ndarray, factor: float, b: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(a)):
        out[k] = a[k] + factor * b[k]


@allocating
def refine(net: Network, gates: np.ndarray, max_steps: int, tolerance: float, floor: float) -> None:
    """Lower the loss by L-BFGS, until ten steps gain less than `tolerance` × (loss + `floor`)."""
    vectors = np.zeros((2 * _MEMORY + 5, 2 * len(gates)), gates.dtype)
    point, trial, direction = vectors[0], vectors[1], vectors[2]
    gradient, previous = vectors[3], vectors[4]
    moves, changes = vectors[5 : 5 + _MEMORY], vectors[5 + _MEMORY :]
    curvatures, weights, history = np.zeros(_MEMORY), np.zeros(_MEMORY), np.zeros(max_steps)
    by_gate, scratch = np.zeros(gates.shape, gates.dtype), np.zeros((4, 4), gates.dtype)
    for k in range(len(point)):
        point[k] = gates[k >> 1, k & 1, 0]
    loss, n_pairs, scale = _loss_at(net, point, gates), 0, 0.1
    _gradient(net, point, gates, by_gate, scratch, gradient)
    for step in range(max_steps):
        history[step] = loss
        gain = history[step - _WINDOW] - loss if step >= _WINDOW else 1e300
        if loss < _EXACT or gain < tolerance * (loss + floor):
            break
        _add(gradient, -2.0, gradient, direction)
        oldest = max(n_pairs - _MEMORY, 0)
        for pair in range(n_pairs - 1, oldest - 1, -1):
            k = pair % _MEMORY
            weights[k] = _dot(moves[k], direction) / curvatures[k]
            _add(direction, -weights[k], changes[k], direction)
        _add(direction, scale - 1, direction, direction)
        for pair in range(oldest, n_pairs):
            k = pair % _MEMORY
            weight = weights[k] - _dot(changes[k], direction) / curvatures[k]
            _add(direction, weight, moves[k], direction)
        slope, length, reached = _dot(gradient, direction), 2.0, loss + 1
        for _ in range(_MAX_HALVINGS if slope < -1e-15 else 0):
            length /= 2
            _add(point, length, direction, trial)
            reached = _loss_at(net, trial, gates)
            if reached <= loss + _ARMIJO * length * slope:
                break
        if reached >= loss:
            break
        gradient, previous, point, trial, loss = previous, gradient, trial, point, reached
        _gradient(net, point, gates, by_gate, scratch, gradient)
        curvature = length * (_dot(gradient, direction) - slope)
        if curvature > 0:
            k = n_pairs % _MEMORY
            _add(point, -1.0, trial, moves[k])
            _add(gradient, -1.0, previous, changes[k])
            curvatures[k], scale = curvature, curvature / _dot(changes[k], changes[k])
            n_pairs += 1
    _loss_at(net, point, gates)
