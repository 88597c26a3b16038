from pathlib import Path

import numpy as np
import pennylane as qp
import pytest

from pl_qtsne import QuantumTSNE, StateCompressor, datasets
from pl_qtsne.errors import FileFormatError

STATES = datasets.annealing(4, steps=[300]).snapshots[300]


@pytest.mark.parametrize(
    "settings",
    [{}, {"ansatz": qp.StronglyEntanglingLayers, "n_layers": 2}, {"train_circuit": False}],
)
def test_a_loaded_compressor_is_the_saved_one(settings, tmp_path):
    model = StateCompressor(max_iter=3, budget=10, **settings).fit(STATES)
    expected = model.transform(STATES).density_matrices
    model.set_params(n_qubits=1).save(tmp_path / "file.npz")
    loaded = StateCompressor.load(tmp_path / "file.npz")
    np.testing.assert_allclose(loaded.transform(STATES).density_matrices, expected, atol=1e-12)
    assert (loaded.kl_divergence_, loaded.budget) == (model.kl_divergence_, None)
    assert len(loaded.history_) == 3 * model.train_circuit and list(loaded.kept_wires_) == [1, 2]
    with pytest.raises(FileFormatError, match="not a pl_qtsne model"):
        QuantumTSNE.load(tmp_path / "file.npz")


def test_version_1_still_opens():
    model = StateCompressor.load(Path(__file__).with_name("compressor_v1.npz"))
    found = model.transform(STATES[:2]).density_matrices[:, 0, 0].real
    np.testing.assert_allclose(found, [0.51214764, 0.51134582], atol=1e-7)
