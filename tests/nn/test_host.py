"""No GPU is at hand, so tensors on the meta device stand in for those on one."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only

from pl_qtsne import States
from pl_qtsne.nn import KLLoss, PerplexityAffinity, QuantumEmbedding, StateEmbedding


class Remote(torch.Tensor):
    """Has values, but like a CUDA tensor gives them up only by a copy to the CPU."""

    @staticmethod
    def __new__(cls, values):
        remote = cls._make_wrapper_subclass(cls, values.shape, dtype=values.dtype, device="meta")
        remote.values_there = values
        return remote

    @classmethod
    def __torch_dispatch__(cls, function, _, args=(), kwargs=None):
        assert function is torch.ops.aten._to_copy.default
        return function(*tree_map_only(cls, lambda t: t.values_there, args), **kwargs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_answers_go_to_the_device_of_the_input(dtype):
    x = torch.arange(24).reshape(8, 3).to(dtype)
    assert QuantumEmbedding(3, n_layers=1)(Remote(x)).is_meta
    assert PerplexityAffinity(2)(Remote(x)).is_meta
    assert KLLoss()(Remote(x), Remote(torch.ones(8, 8))).is_meta


@pytest.mark.parametrize("settings", [{}, {"head": "network"}, {"scale": "trained"}])
def test_a_layer_in_a_model_that_is_moved_still_trains(settings):
    x = torch.tensor(np.random.default_rng(0).uniform(-1, 1, (6, 3)))
    layer, twin = (QuantumEmbedding(3, n_layers=2, random_state=0, **settings) for _ in range(2))
    model = torch.nn.Sequential(layer, torch.nn.Linear(2, 2)).to("meta")
    assert model[1].weight.is_meta
    slopes = [torch.autograd.grad(m(x).square().sum(), m.weights)[0] for m in (layer, twin)]
    torch.testing.assert_close(*slopes)


def test_a_layer_of_states_answers_where_it_was_moved(random_vectors):
    layer = StateEmbedding(2, n_layers=1).to("meta").float()
    assert layer.weights.dtype == torch.float32
    assert layer(States.from_vectors(random_vectors(3, 2))).is_meta
