"""The squared distances between states or rows that phases are found from."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform

from pl_qtsne.analysis.phases.long_range import LongRange, long_range_of
from pl_qtsne.analysis.phases.marginals import Marginals, paulis_of
from pl_qtsne.analysis.phases.mesh import Mesh
from pl_qtsne.analysis.phases.symmetry import roughness, symmetrised
from pl_qtsne.analysis.phases.words import estimates_of
from pl_qtsne.states.arrays import MixedStates
from pl_qtsne.states.base import States
from pl_qtsne.states.measured import MeasuredStates

_ROUNDING = 1e-10  # of −log F
_NOISE_MARGIN = 1.4  # over the largest singular value of the resampled shot noise
_MAX_NONLOCAL = 15  # the ratio of a squared distance to the part of it that marginals show
_DISTINCT = 0.5  # a squared distance between marginals
_INVARIANT_SPREAD = 0.01
_ORTHOGONAL = 3.0  # −log F
_SMOOTH, _NOISE = 0.3, 0.7  # of the roughness of independent values
_VANISHING = 1e-4


class Distances(NamedTuple):
    """(N, N) `squares`, and the (N,) variance that shot noise adds to each of `rank` coordinates.

    `only_rotations` says that the states differ by changes of single qubits, and no more.
    `are_independent` says that the qubits are not even correlated.
    `are_fidelities` says that the squares are −log F.
    `is_order` says that they are those of a long-range order which is known to set in.
    `crossings` marks the (N, N) pairs that are orthogonal but locally alike.
    `means` are the states' (N, words) local expectation values.
    `n_paulis` is the number of bases that the squares are the mean over.
    """

    squares: np.ndarray
    variances: np.ndarray
    rank: int = 0
    only_rotations: bool = False
    are_fidelities: bool = False
    is_table: bool = False
    is_order: bool = False
    are_independent: bool = False
    crossings: np.ndarray | None = None
    means: np.ndarray | None = None
    long_range: LongRange | None = None
    n_paulis: int = 3

    def among(self, rows: np.ndarray) -> "Distances":
        pairs = np.ix_(rows, rows)
        return self._replace(
            squares=self.squares[pairs],
            variances=self.variances[rows],
            crossings=None if self.crossings is None else self.crossings[pairs],
            means=None if self.means is None else self.means[rows],
            long_range=self.long_range and self.long_range.among(rows),
        )

    def in_long_range_order(self) -> "Distances | None":
        """The distances in a long-range order alone, if one sets in among these states."""
        if self.only_rotations or not self.long_range or (k := self.long_range.onset()) is None:
            return None
        values, _, errors = (part[:, [k]] for part in self.long_range)
        shares = self.variances / max(self.variances.mean(), 1e-300)  # as the shots are unequal
        return Distances(_squares(values), shares * errors.var(), int(errors.any()), is_order=True)


def table_distances(rows: np.ndarray, mesh: Mesh | None) -> Distances:
    """Euclidean distances between (N, d) rows, with each column scaled to the range [0, 1].

    Columns of noise are left out: those that jump at random while another follows the parameters
    or, without parameters, those that stay very near 0 on both sides of it.
    """
    spans = np.ptp(rows, axis=0)
    varies = spans > _ROUNDING * np.abs(rows).max(axis=0)
    if mesh is None:
        is_tiny = spans < _VANISHING * min(10 * spans.max(), 1)
        varies &= ~(is_tiny & (np.abs(rows.mean(axis=0)) < rows.std(axis=0)))
    scaled = (rows - rows.mean(axis=0))[:, varies] / spans[varies]
    if mesh is not None:
        rough = roughness(scaled, mesh.neighbouring_points)
        if (rough < _SMOOTH).any():
            scaled *= np.interp(rough, [_SMOOTH, _NOISE], [1, 0])
    squares = _squares(scaled)
    return Distances(squares, np.zeros(len(rows)), is_table=True)


def state_distances(
    states: States, marginals: Marginals, mesh: Mesh | None, rng: np.random.Generator
) -> Distances:
    """−log F for exact states, and else the Hellinger distance between their marginals.

    Marginals also stand in where ground states are degenerate: F is then an accident of the solver.
    """
    means = again = marginals.estimates.means
    project = None if mesh is None else symmetrised(marginals.estimates, mesh.neighbouring_points)
    roots = marginals.root_probabilities(project(means) if project else means)
    invariants = marginals.rotation_invariants(means)
    tolerance = _INVARIANT_SPREAD**2
    if isinstance(states, MeasuredStates):
        again = estimates_of(states.resampled(rng), marginals.words).means
        noise = marginals.root_probabilities(project(again) if project else again) - roots
        errors = marginals.rotation_invariants(again) - invariants
        # Noise also lengthens a vector, and more so in some states than in others.
        tolerance += _NOISE_MARGIN**2 * _main_variance(errors) + errors.var(axis=0).mean() / 6
        found = _denoised(roots, noise, states.shot_counts)
    else:
        local = _squares(roots)
        whole = _log_infidelities(states)
        # Far apart but locally alike, as states of either parity are.
        is_unseen = whole > np.maximum(_MAX_NONLOCAL * local, 0.1)
        if mesh is not None:
            jumps_unseen = is_unseen[*mesh.neighbouring_points.T].any()
        else:  # states that are all locally alike, as random ones are, differ only in F
            near = minimum_spanning_tree(local + 1).nonzero()
            jumps_unseen = is_unseen[near].any() and local.max() > _DISTINCT
        squares = local if project or jumps_unseen else whole
        squares[squares < _ROUNDING] = 0
        found = Distances(squares, np.zeros(len(states)), are_fidelities=squares is whole)
        if jumps_unseen and mesh is not None:
            crossings = is_unseen & (whole > _ORTHOGONAL)
            if project and mesh.is_line:
                # A solver's random choices are orthogonal too, and bridging them fills in a peak.
                crossings &= _are_jumps(local, mesh.neighbouring_points)
            found = found._replace(crossings=crossings)
    are_independent = marginals.are_independent()
    only_rotations = are_independent or _main_variance(invariants) < tolerance
    return found._replace(
        only_rotations=only_rotations,
        are_independent=are_independent,
        means=project(means) if project else means,
        long_range=long_range_of(marginals, again - means),
        n_paulis=len(paulis_of(states)),
    )


def _are_jumps(squares: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The (N, N) pairs twice as far apart as one of them is from a neighbour in `pairs`."""
    nearest = np.full(len(squares), np.inf)
    np.minimum.at(nearest, pairs, squares[*pairs.T][:, None])
    return squares > 4 * np.minimum.outer(nearest, nearest)


def _main_variance(values: np.ndarray) -> float:
    """The variance of (N, d) values along their first principal component, for each entry."""
    return float(np.linalg.norm(values - values.mean(axis=0), 2) ** 2 / values.size)


def _squares(points: np.ndarray) -> np.ndarray:
    if points.shape[1] < 100:
        return squareform(pdist(points, "sqeuclidean"))
    centred = points - points.mean(axis=0)
    gram = centred @ centred.T
    return (gram.diagonal() + gram.diagonal()[:, None] - 2 * gram).clip(0)


def _log_infidelities(states: States) -> np.ndarray:
    """−log F, where F is Tr √ρ √σ for mixed states. Orthogonal states are far, not infinitely."""
    if isinstance(states, MixedStates):
        sizes = np.linalg.norm(states.factors, axis=1, keepdims=True)  # the roots of eigenvalues
        roots = (states.factors / np.where(sizes > 0, sizes, 1)) @ states.factors.conj().mT
        flat = roots.reshape(len(states), -1).view(float)
        fidelities, power = flat @ flat.T, 1
    elif chains := states.as_mps():
        fidelities, power = chains.fidelities_per_site().whole(None), states.n_qubits
    else:
        fidelities, power = states.uhlmann_fidelities().whole(None), 1
    squares = -power * np.log(fidelities.clip(1e-300, 1))
    return squares.clip(max=max(states.n_qubits, 8))


def _denoised(points: np.ndarray, noise: np.ndarray, shots: np.ndarray) -> Distances:
    """Distances along the principal components that stand out from a sample of the `noise`."""
    weights = np.sqrt(shots / shots.mean())[:, None]  # which make all states equally noisy
    centred = points - np.average(points, axis=0, weights=shots)
    weighted, noise = weights * centred, weights * (noise - np.average(noise, 0, shots))
    powers, vectors = np.linalg.eigh(weighted @ weighted.T)
    edge = _NOISE_MARGIN**2 * np.linalg.eigvalsh(noise @ noise.T)[-1]
    kept = powers > max(edge, _ROUNDING)
    axes = weighted.T @ vectors[:, kept] / np.sqrt(powers[kept])
    variance = (noise @ axes).var(axis=0).max(initial=0)
    return Distances(_squares(centred @ axes), variance / weights[:, 0] ** 2, int(kept.sum()))
