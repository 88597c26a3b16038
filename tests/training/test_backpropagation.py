import subprocess
import sys

import numpy as np
import pennylane as qp
import pytest
import torch

from pl_qtsne import QuantumTSNE
from pl_qtsne.nn.circuit_function import expectations
from pl_qtsne.training.backpropagation import DirectPass, pass_of
from pl_qtsne.training.data import SMALL_TABLE
from pl_qtsne.training.mixing import principal_directions, training_inputs


def table(n_rows, n_columns):
    return np.random.default_rng(0).uniform(-1, 1, (n_rows, n_columns))


def fitted(rows, **keywords):
    return QuantumTSNE(max_iter=3, random_state=0, verbose=False, **keywords).fit(rows)


@pytest.mark.parametrize(
    ("n_columns", "keywords"),
    [
        (3, {}),
        (5, {"seriation": True, "n_components": 3}),
        (4, {"reupload": False}),
        (4, {"train_inputs": False}),
        (4, {"n_qubits": 6}),
        (12, {}),
        (12, {"reupload": False}),
        (12, {"train_inputs": False}),
        (3, {"ansatz": qp.StronglyEntanglingLayers}),
    ],
)
def test_the_chosen_pass_has_the_values_and_gradients_of_autograd(n_columns, keywords):
    rows = table(40, n_columns)
    layer, x = fitted(rows, **keywords).module_.train(), torch.tensor(rows)
    layer.train_shots, found = None, []
    directions = principal_directions(rows) if layer.inputs.mixes else None
    with training_inputs(layer.inputs, x, directions, "network"):
        assert keywords or isinstance(pass_of(layer), DirectPass)
        for one in (pass_of(layer), pass_of(layer, expectations)):
            layer.zero_grad()
            y, backward = one(x)
            backward(table(*y.shape))
            found.append([y, *(weights.grad for weights in layer.parameters())])
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("n_rows", "keywords", "n_layers", "width"),
    [
        (SMALL_TABLE, {}, 6, 64),
        (SMALL_TABLE + 1, {}, 10, 128),
        (50, {"train_shots": 64}, 4, 128),
    ],
)
def test_a_small_table_gets_a_small_model_that_is_saved_whole(
    n_rows, keywords, n_layers, width, tmp_path
):
    model = fitted(rows := table(n_rows, 10), **keywords)
    assert (len(model.module_.weights), model.module_.network.width) == (n_layers, width)
    model.save(tmp_path / "model.npz")
    loaded = QuantumTSNE.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.transform(rows), model.transform(rows))


@pytest.mark.slow
def test_a_fit_of_states_and_its_decoder_do_not_wait_for_sympy():
    program = (
        "import sys; from pl_qtsne import QuantumTSNE, datasets;"
        "states = datasets.heisenberg_chains(4, 12, random_state=0)[0];"
        "QuantumTSNE(max_iter=3, decoder=True, verbose=False).fit(states);"
        "print('sympy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
