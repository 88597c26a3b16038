"""Everything that a fit produces."""

from typing import NamedTuple

import numpy as np

from pl_qtsne.analysis.landscape import Plane
from pl_qtsne.analysis.novelty import Novelty
from pl_qtsne.analysis.shot_needs import ShotNeeds
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.nn.correlator_input import CorrelatorInput
from pl_qtsne.nn.decoder import Decoder
from pl_qtsne.nn.scaling import ColumnScaler
from pl_qtsne.runs.usage import Loading, Usage


class FittedMap(NamedTuple):
    """What the estimator keeps and a model file stores."""

    module: CircuitMap
    scaler: ColumnScaler | None  # None for states
    takes_distances: bool
    embedding: np.ndarray
    kl_divergence: float
    history: np.ndarray
    shot_needs: ShotNeeds
    plane: Plane | None
    usage: Usage = Usage()
    layout: list[int] | None = None  # the physical qubit of each wire, on a Qiskit backend
    seed: int | None = None
    strategy: str = "textbook"
    embedding_std: np.ndarray | None = None  # the part that is shot noise
    similarity: np.ndarray | None = None  # by which the columns or qubits were seriated
    signals: np.ndarray | None = None  # of each word in training; None where they are not known
    outliers: tuple[int, ...] = ()
    correlators: CorrelatorInput | None = None  # what turns measured states into rows
    novelty: Novelty | None = None  # None in files before version 5
    decoder: Decoder | None = None
    n_warm_steps: int | None = None  # None in files before version 5
    loading: Loading | None = None

    @property
    def n_features(self) -> int:
        """The columns or the qubits of the data."""
        return self.module.n_features if self.correlators is None else self.correlators.n_qubits
