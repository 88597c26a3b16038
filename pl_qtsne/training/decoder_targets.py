"""The states that a decoder is trained on, as MPS, and their fidelities with its circuits."""

from functools import lru_cache, partial

import numpy as np

from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.loading import overlap
from pl_qtsne.loading.blocks import allocating
from pl_qtsne.loading.circuits import first_staircase, product_states
from pl_qtsne.loading.order import chain_order, ordered_mps
from pl_qtsne.loading.overlap import Network, Target
from pl_qtsne.nn.decoder import staircases
from pl_qtsne.seeds import random_sample
from pl_qtsne.states.base import States
from pl_qtsne.states.mps import MAX_DENSE_SITES, circuits_as_mps

_MOST_STATES, _MOST_SITES_IN_ALL = (100, 1000), 20_000
_MAX_BOND, _TOLERANCE = 16, 1e-4
_MAX_SIMULATED_QUBITS = 20
_CACHED_BYTES = 2**27


def require_decodable(states: States) -> None:
    """Refuse states that no circuit can be fitted to."""
    if states.n_shots is not None or not states.are_pure:
        raise InputError(
            "A decoder is trained on the amplitudes of pure states, as vectors, circuits or matrix "
            f"product states, but these are {'mixed ' * (states.n_shots is None)}{states.kind}. "
            "Set decoder=False."
        )
    _simulated(states[:1])


def _simulated(states: States) -> States:
    """The states in a form whose MPS can be found."""
    if not states.needs_device or states.n_qubits <= MAX_DENSE_SITES or states.as_mps():
        return states
    chains = circuits_as_mps(states.preparations())
    if chains is None and states.n_qubits > _MAX_SIMULATED_QUBITS:
        raise TooLargeError(
            f"A decoder is trained on simulated states, and these circuits of {states.n_qubits} "
            "qubits are too entangled to simulate. Set decoder=False."
        )
    return chains or states


@allocating
def _loss(net: Network, columns: np.ndarray, gates: np.ndarray, slopes: np.ndarray) -> float:
    """−log F for gates with these first columns. Unless `slopes` is empty, it gets the gradient."""
    loss = overlap._loss_at(net, columns, gates)
    if len(slopes):
        scratch = np.empty_like(net.matrices[0])
        overlap._gradient(net, columns, gates, np.zeros_like(gates), scratch, slopes)
    return loss


class Objective:
    """−log F of the targets with circuits of `n_layers`, as a function of the circuits' angles."""

    def __init__(self, targets: list[Target], n_layers: int) -> None:
        layout = staircases(len(targets[0].bonds) - 1, n_layers)
        self._targets, self._contraction = targets, layout.contraction
        self._kept, n_gates = dict[int, Network](), layout.n_sites + 2 * layout.n_two_qubit_gates
        first = targets[0].network(self._contraction)
        self._room = _CACHED_BYTES // (2 * first.forward.nbytes + 2 * first.matrices.nbytes)
        self._gates = np.empty((n_gates, 2, 2), first.target.dtype)
        nodes, start, stop, _ = first.steps.T
        before, after = first.places[:-1, 1], first.places[1:, 1]
        self.work = int((stop - start) @ ((before + 8) * np.where(nodes < 0, after, 1)))
        """About the multiplications of one overlap."""

    def losses(self, angles: np.ndarray) -> np.ndarray:
        """The losses of the first targets, from a row of angles for each."""
        columns = self._columns(angles)[0].reshape(len(angles), -1)
        no_slopes = np.empty(0, columns.dtype)
        each = (_loss(self._network(k), c, self._gates, no_slopes) for k, c in enumerate(columns))
        return np.fromiter(each, float)

    def gradient(self, rows: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """The gradients of the targets at `rows`. Each is clipped, as it diverges where F is 0."""
        columns, tangents = self._columns(angles)
        slopes = np.empty_like(columns)
        for row, column, slope in zip(rows.tolist(), columns, slopes, strict=True):
            _loss(self._network(row), column.ravel(), self._gates, slope.ravel())
        found = np.vecdot(slopes[:, :, None], tangents).real.reshape(angles.shape)
        return found / np.linalg.norm(found, axis=1, keepdims=True).clip(1)

    def _columns(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (rows, gates, 2) first column of each RZ·RY, and its derivatives by the angles."""
        halves = angles.reshape(len(angles), len(self._gates), -1) / 2
        cos, sin = np.cos(halves[..., 0]), np.sin(halves[..., 0])
        columns, by_ry = np.stack([cos, sin], axis=-1), np.stack([-sin, cos], axis=-1) / 2
        if halves.shape[2] == 1:
            return columns, by_ry[:, :, None]
        signs = np.array([-1j, 1j])
        phases = np.exp(halves[..., 1:] * signs)
        return phases * columns, phases[:, :, None] * np.stack([by_ry, columns * signs / 2], axis=2)

    def _network(self, row: int) -> Network:
        net = self._kept.get(row) or self._targets[row].network(self._contraction)
        if len(self._kept) < self._room:
            self._kept[row] = net
        return net


class StateTargets:
    """The states at the positions `sample`, as MPS of a small bond with qubit `order[k]` at k."""

    def __init__(self, states: States) -> None:
        most = np.clip(_MOST_SITES_IN_ALL // states.n_qubits, *_MOST_STATES)
        self.sample = random_sample(len(states), most)
        chosen = _simulated(states[self.sample])
        self.order = chain_order(chosen)
        self._chains, self._lost = ordered_mps(chosen, self.order, _MAX_BOND, _TOLERANCE)
        self._dtype = np.result_type(*{t.dtype for chain in self._chains for t in chain})
        self.is_real = self._dtype.kind == "f"
        self._targets = [Target.of(chain, self._dtype) for chain in self._chains]
        self.objective = lru_cache(maxsize=1)(partial(Objective, self._targets))

    def fidelities(self, n_layers: int, angles: np.ndarray) -> np.ndarray:
        """Each state's fidelity with its circuit, less the weight that its truncation has lost."""
        return np.exp(-self.objective(n_layers).losses(angles)) * (1 - self._lost)

    def start(self, row: int, n_layers: int) -> np.ndarray:
        """The angles of 0 or 1 layers for one state, from its MPS of that bond."""
        build = first_staircase if n_layers else product_states
        return build([self._chains[row]], self._dtype).preparation(self.order).angles[0]
