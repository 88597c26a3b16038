"""The path of the weights in training, and the loss over its principal plane (Eq. 15)."""

import copy
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.errors import InputError, require_count
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.nn.embedding import QuantumEmbedding
from pl_qtsne.tsne.loss import DenseKL, SparseKL

_MAX_SNAPSHOTS = 150
_MARGIN = 0.25  # of the path's extent, on each side


@dataclass(frozen=True, eq=False)
class Plane:
    """The two principal directions of M = [θ_0 − θ_n; …; θ_n−1 − θ_n], and the path within them."""

    directions: np.ndarray  # (2, weights), through the trained tensors in the order of their names
    path: np.ndarray  # (snapshots, 2), ending at (0, 0)
    explained: np.ndarray  # each direction's share of M's variance


class Landscape(NamedTuple):
    """`kl[i, j]` is the KL divergence at θ_n + x[j]·(first direction) + y[i]·(second direction)."""

    x: np.ndarray
    y: np.ndarray
    kl: np.ndarray
    path: np.ndarray
    explained: np.ndarray


class Trajectory:
    """A callback that keeps evenly spaced snapshots of a module's trained tensors."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._module, self._names = module, _trained_names(module)
        self._snapshots: list[np.ndarray] = []
        self._stride = 1

    def __call__(self, step: Any) -> None:
        if step.iteration % self._stride == 0:
            self._snapshots.append(_flattened(self._module, self._names))
            if len(self._snapshots) > _MAX_SNAPSHOTS:
                self._snapshots, self._stride = self._snapshots[::2], 2 * self._stride

    def state(self) -> tuple[np.ndarray, int]:
        """The snapshots, and the steps between them."""
        return np.array(self._snapshots), self._stride

    def restore(self, snapshots: np.ndarray, stride: int) -> None:
        self._snapshots, self._stride = list(snapshots), stride

    @one_blas_thread()
    def plane(self) -> Plane | None:
        """The plane through the present weights, or None after fewer than three steps."""
        if len(self._snapshots) < 3:
            return None
        offsets = np.array(self._snapshots) - _flattened(self._module, self._names)
        centred = offsets - offsets.mean(axis=0)
        variances, mixes = np.linalg.eigh(centred @ centred.T)
        directions = np.linalg.qr(centred.T @ mixes[:, :-3:-1])[0].T
        if len(directions) < 2:
            return None
        directions *= np.where(directions @ offsets[0] > 0, -1, 1)[:, None]
        path = np.vstack([offsets @ directions.T, [0, 0]])
        return Plane(directions, path, variances[:-3:-1].clip(0) / max(variances.sum(), 1e-300))


@torch.no_grad()
def landscape(
    module: CircuitMap, x: Any, loss: DenseKL | SparseKL, plane: Plane, resolution: int
) -> Landscape:
    """Evaluate a copy of the module on a grid round the path."""
    require_count("resolution", resolution, lowest=2, highest=1000)
    low, high = plane.path.min(axis=0), plane.path.max(axis=0)
    margin = np.maximum(_MARGIN * (high - low), 0.1 * max(*(high - low), 1e-6))
    xs, ys = np.linspace(low - margin, high + margin, resolution).T
    probe = copy.deepcopy(module)
    if isinstance(probe, QuantumEmbedding):
        probe.inputs.train()  # lifts the limits that were set for the final weights
    names = _trained_names(probe)
    tensors, final = [attrgetter(name)(probe) for name in names], _flattened(probe, names)
    if plane.directions.shape[1] != len(final):
        raise InputError("The model's trained weights are no longer those of its fit.")
    kl = np.empty((resolution, resolution))
    for i, j in np.ndindex(kl.shape):
        weights = final + xs[j] * plane.directions[0] + ys[i] * plane.directions[1]
        torch.nn.utils.vector_to_parameters(torch.from_numpy(weights), tensors)
        kl[i, j] = loss.kl(probe(x).numpy())
    return Landscape(xs, ys, kl, plane.path, plane.explained)


def _trained_names(module: torch.nn.Module) -> list[str]:
    return sorted(name for name, tensor in module.named_parameters() if tensor.requires_grad)


@torch.no_grad()
def _flattened(module: torch.nn.Module, names: list[str]) -> np.ndarray:
    return np.concatenate([attrgetter(name)(module).numpy(force=True).ravel() for name in names])
