"""Shadows that `collect_shadows` measured, with their readout calibration and their file."""

import os
from dataclasses import asdict
from typing import Any, Self

import numpy as np

from pl_qtsne import storage
from pl_qtsne.runs.usage import Loading, Usage
from pl_qtsne.states.base import States
from pl_qtsne.states.measured import MAX_QUBITS
from pl_qtsne.states.shadows import NO_SHOT, Shadows

FILE_KIND, FILE_VERSION = "pl_qtsne shadows file", 1


class CollectedShadows(Shadows):
    """Shadows whose shots are in equal runs, one run for each setting.

    Attributes:
        readout: (N, settings, n, 2), what a read 0 and a read 1 count as. These are +1 and −1
            without readout error, and both 0 on a qubit whose readout was dead.
        usage: What the measurement took. A subset keeps that of the whole.
        loading: How a noisy device prepared vectors or MPS. Subsets and files do not keep it.
    """

    loading: Loading | None = None

    def __init__(self, codes: np.ndarray, readout: np.ndarray, usage: Usage) -> None:
        super().__init__(codes)
        self.readout, self.usage = readout, usage

    @property
    def has_random_bases(self) -> bool:
        return False

    def identity(self) -> list[Any]:
        return [*super().identity(), self.readout]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file, whole or not at all. `read_data(path).features` opens it."""
        arrays = {"codes": self.codes, "readout": self.readout}
        storage.write_archive(path, FILE_KIND, FILE_VERSION, {"usage": asdict(self.usage)}, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        _, header, arrays = storage.read_archive(path, FILE_KIND, FILE_VERSION)
        with storage.reporting_damage(path, FILE_KIND):
            codes, readout = arrays["codes"], arrays["readout"]
            (n_states, n_shots, n_qubits), n_settings = codes.shape, readout.shape[1]
            fits = readout.shape == (n_states, n_settings, n_qubits, 2) and n_qubits <= MAX_QUBITS
            if not (fits and codes.size and readout.size) or n_shots % n_settings:
                raise ValueError("the shapes of its arrays do not agree")
            if codes.dtype != np.uint8 or codes.max() >= NO_SHOT or not np.isfinite(readout).all():
                raise ValueError("it holds impossible outcomes")
            return cls(codes, readout, Usage(**header["usage"]))

    def resampled(self, rng: np.random.Generator) -> "CollectedShadows":
        """Each setting keeps its number of shots."""
        each, shots = self.n_shots // self.readout.shape[1], np.arange(self.n_shots)
        drawn = shots - shots % each + rng.integers(each, size=self.codes.shape[:2])
        codes = self.codes[np.arange(len(self))[:, None], drawn]
        return CollectedShadows(codes, self.readout, self.usage)

    def _gains(self, rows: slice, shots: slice, wires: slice) -> np.ndarray:
        settings = np.arange(self.n_shots)[shots] // (self.n_shots // self.readout.shape[1])
        gains = (self.readout[rows, :, wires] * np.array([1, -1], np.float32))[:, settings]
        return np.where(self.codes[rows, shots, wires] % 2, gains[..., 1], gains[..., 0])

    def _take(self, rows: np.ndarray) -> States:
        return CollectedShadows(self.codes[rows], self.readout[rows], self.usage)
