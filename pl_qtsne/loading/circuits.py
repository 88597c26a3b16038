"""Circuits of one layout for a set of states: how they start, grow, shrink and become angles."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from pl_qtsne.circuits.gates import Gate
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.loading import blocks
from pl_qtsne.loading.layout import Layout
from pl_qtsne.mps.tensors import Mps, padded

_N_STARTS = 3


class Circuits(NamedTuple):
    """A layout and the (states, gates, 2, 2) one-qubit gates in it, each of determinant 1."""

    layout: Layout
    gates: np.ndarray

    def by_node(self) -> np.ndarray:
        """The (states, nodes, 6, 2, 2) gates of each node as in `blocks.fit`, with K_0 = 1."""
        layout, n_sites = self.layout, self.layout.n_sites
        table = _identities((len(self.gates), n_sites + len(layout.sizes), 6), self.gates.dtype)
        table[:, :n_sites, 0] = self.gates[:, :n_sites]
        block, place = np.nonzero(np.arange(4) < 2 * layout.sizes[:, None])
        table[:, n_sites + block, 2 + place] = self.gates[:, n_sites:]
        return table

    def then(self, other: "Circuits") -> "Circuits":
        """These circuits followed by the others, whose first gates join the last ones here."""
        n_sites = self.layout.n_sites
        lasts = [np.flatnonzero(self.layout.sites == site)[-1] for site in range(n_sites)]
        gates = np.hstack([self.gates, other.gates[:, n_sites:]])
        gates[:, lasts] = other.gates[:, :n_sites] @ gates[:, lasts]
        counts = np.vstack([self.layout.counts, other.layout.counts])
        return Circuits(Layout(counts, self.layout.centre), gates)

    def preparation(self, order: np.ndarray) -> Preparation:
        """The circuits as RY, RZ and CZ gates, with site k on the wire `order[k]`."""
        sites, n_sites, is_real = self.layout.sites, self.layout.n_sites, np.isrealobj(self.gates)
        angles = np.empty((len(self.gates), len(sites), 1 if is_real else 2))
        if is_real:
            angles[..., 0] = 2 * np.arctan2(self.gates[..., 1, 0], self.gates[..., 0, 0])
        else:
            # Of RZ RY RZ, the first rotation commutes with the CZ and joins the gate before it.
            top, bottom = np.moveaxis(self.gates[..., 0], -1, 0)
            angles[..., 0] = 2 * np.arctan2(np.abs(bottom), np.abs(top))
            angles[..., 1] = np.angle(bottom) - np.angle(top)
            first = np.angle(bottom) + np.angle(top)
            for site in range(n_sites):
                own = np.flatnonzero(sites == site)
                angles[:, own[:-1], 1] -= first[:, own[1:]]
        wires, names = order[sites].tolist(), ("RY", "RZ")[: angles.shape[2]]
        gates = []
        for k, wire in enumerate(wires):
            if k >= n_sites and (k - n_sites) % 2 == 0:
                gates.append(Gate("CZ", (wire, wires[k + 1])))
            gates += [Gate(name, (wire,), len(names) * k + j) for j, name in enumerate(names)]
        table = (angles.reshape(len(angles), -1) + np.pi) % (2 * np.pi) - np.pi
        return Preparation(np.arange(len(table)), n_sites, tuple(gates), table)


def merged(layout: Layout, sizes: np.ndarray, table: np.ndarray) -> Circuits:
    """The circuits whose blocks have these CZ counts, and the gates in a table like `by_node`'s.

    Each block's K_0 joins the gates before it. So does diag(1, det), which commutes with CZ.
    """
    n_sites = layout.n_sites
    later = _identities((len(table), n_sites), table.dtype)
    pairs = []
    for block in reversed(range(len(sizes))):
        sites = slice(layout.bonds[block], layout.bonds[block] + 2)
        for pair in range(sizes[block], -1, -1):
            later[:, sites] = later[:, sites] @ table[:, n_sites + block, 2 * pair : 2 * pair + 2]
            if pair:
                pairs.append(_completed(later[:, sites, :, 0]))
                later[:, sites] = pairs[-1].conj().mT @ later[:, sites]
    firsts = _completed((later @ table[:, :n_sites, 0])[..., 0])
    return Circuits(layout.with_sizes(sizes), np.concatenate([firsts, *pairs[::-1]], axis=1))


def product_states(chains: Sequence[Mps], dtype: np.dtype) -> Circuits:
    """Circuits without CZ for right-canonical states, truncated to a bond dimension of 1."""
    rest, columns = np.ones((len(chains), 1, 1), dtype), []
    for site in zip(*chains, strict=True):
        isometry, rest = _truncated(rest, padded(site), 1)
        columns.append(isometry[..., 0])
    layout = Layout(np.zeros((0, len(columns) - 1), dtype=int))
    return Circuits(layout, _completed(np.stack(columns, axis=1)))


def first_staircase(chains: Sequence[Mps], dtype: np.dtype, centre: int | None = None) -> Circuits:
    """One layer that prepares right-canonical states, truncated to a bond dimension of 2."""
    n_states, n_sites = len(chains), len(chains[0])
    layout = Layout(np.full((1, n_sites - 1), 2), centre)
    centre, sites = max(layout.centre, 0), map(padded, zip(*chains, strict=True))
    rest, isometries = next(sites)[:, 0].astype(dtype), []
    for tensor in sites:
        isometry, rest = _truncated(rest, tensor, 2)
        isometries.append(isometry)
    # By bond: the two outputs, the left input and the right input. An input that is new is |0⟩.
    wanted = np.zeros((n_states, n_sites - 1, 4, 2, 2), dtype)
    state = isometries.pop()[..., 0].reshape(-1, 2, 2)
    for bond in range(n_sites - 2, centre, -1):
        three = (isometries.pop() @ state).reshape(-1, 2, 4)
        wanted[:, bond, :, :, 0] = isometry = _leading_vectors(three.mT, 2)
        state = three @ isometry.conj()
    wanted[:, centre, :, 0, 0] = state.reshape(-1, 4)
    for bond, isometry in enumerate(isometries):
        wanted[:, bond, :, 0, :] = isometry
    table = _identities((n_states, 2 * n_sites - 1, 6), dtype)
    table[:, n_sites:], _ = fitted_blocks(wanted[:, layout.bonds].conj(), 2)
    return merged(layout, layout.sizes, table)


def fitted_blocks(environments: np.ndarray, n_cz: int) -> tuple[np.ndarray, np.ndarray]:
    """The (a, b, 6, 2, 2) gates of the best blocks for (a, b, …) environments, and the overlaps."""
    shape, flat = environments.shape[:2], np.ascontiguousarray(environments).reshape(-1, 4, 4)
    gates, overlaps = np.empty((len(flat), 6, 2, 2), flat.dtype), np.empty(len(flat))
    blocks.fit_each(flat, n_cz, block_starts(flat.dtype), gates, overlaps)
    return gates.reshape(*shape, 6, 2, 2), overlaps.reshape(shape)


def idle_layer(n_states: int, n_sites: int, dtype: np.dtype, spread: float, seed: int) -> Circuits:
    """One layer of blocks that are scattered about the identity, the same for all states."""
    gates = _identities((n_states, 5 * n_sites - 4), dtype)
    gates[:, n_sites:] = random_gates(4 * n_sites - 4, dtype, spread, seed)
    return Circuits(Layout(np.full((1, n_sites - 1), 2)), gates)


@cache
def block_starts(dtype: np.dtype) -> np.ndarray:
    """The (starts, 6, 2, 2) gates from which every block is fitted."""
    return random_gates(6 * _N_STARTS, dtype, 1.0, seed=0).reshape(_N_STARTS, 6, 2, 2)


def random_gates(n_gates: int, dtype: np.dtype, spread: float, seed: int) -> np.ndarray:
    """(n_gates, 2, 2) gates, scattered about the identity."""
    noise = np.random.default_rng(seed).normal(0, spread, (n_gates, 4)).view(dtype)[:, :2]
    return _completed(noise + np.array([1, 0]))


def _completed(columns: np.ndarray) -> np.ndarray:
    """The (…, 2, 2) gates of determinant 1 whose first columns are these, normalised."""
    columns = columns / np.linalg.norm(columns, axis=-1, keepdims=True)
    return np.stack([columns, columns[..., ::-1].conj() * [-1, 1]], axis=-1)


def _identities(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.tile(np.eye(2, dtype=dtype), (*shape, 1, 1))


def _truncated(rest: np.ndarray, tensors: np.ndarray, bond: int) -> tuple[np.ndarray, np.ndarray]:
    """The next left-canonical site with this bond, and the normalised rest of the chain."""
    n_states, left, _, right = tensors.shape
    matrices = (rest @ tensors.reshape(n_states, left, -1)).reshape(n_states, -1, right)
    isometries = _leading_vectors(matrices, bond)
    rest = isometries.conj().mT @ matrices
    return isometries, rest / np.linalg.matrix_norm(rest, keepdims=True)


def _leading_vectors(matrices: np.ndarray, count: int) -> np.ndarray:
    """Left singular vectors, with phases that vary smoothly from one state to a similar one."""
    vectors = np.linalg.eigh(matrices @ matrices.conj().mT)[1][..., : -count - 1 : -1]
    phases = np.sign(np.sqrt(np.arange(2, 2 + vectors.shape[1])) ** -3 @ vectors)
    return vectors * np.where(phases == 0, 1, phases.conj())[:, None]
