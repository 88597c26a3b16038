"""Everything that a fit produces."""

from typing import NamedTuple

import numpy as np

from pl_qtsne.nn.embedding import QuantumEmbedding
from pl_qtsne.nn.scaling import ColumnScaler
from pl_qtsne.training.shot_needs import ShotNeeds


class FittedMap(NamedTuple):
    """What the estimator keeps and a model file stores."""

    module: QuantumEmbedding
    scaler: ColumnScaler
    embedding: np.ndarray
    kl_divergence: float
    history: np.ndarray
    shot_needs: ShotNeeds
