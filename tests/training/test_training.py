import copy
import time

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

from pl_qtsne import QuantumTSNE, progress
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.nn import KLLoss, PerplexityAffinity
from pl_qtsne.training.loop import train
from pl_qtsne.training.optimizers import SAM, Adam
from pl_qtsne.training.schedule import Schedule
from pl_qtsne.tsne.loss import DenseKL
from pl_qtsne.tsne.metric import Metric
from pl_qtsne.tsne.sparse_kl import repulsion


@pytest.mark.parametrize("name", ["adam", "sam"])
def test_optimizers_follow_their_definitions(name):
    def cost(weights):
        return (weights.sin() * torch.arange(1, 4)).sum()

    ours, theirs = (torch.ones(3, dtype=torch.float64, requires_grad=True) for _ in range(2))
    ours = torch.nn.Parameter(ours.detach())
    optimizer = (SAM if name == "sam" else Adam)(torch.nn.ParameterList([ours]), 0.1)
    reference = torch.optim.Adam([theirs], lr=0.1, betas=(0.9, 0.99))

    def evaluate():
        ours.grad = None
        cost(ours).backward()

    for _ in range(30):
        evaluate()
        optimizer.step(1, evaluate)
        (slope,) = torch.autograd.grad(cost(theirs), theirs)
        climb = 0.05 * slope / slope.norm() if name == "sam" else 0
        (theirs.grad,) = torch.autograd.grad(cost(theirs + climb), theirs)
        reference.step()
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-6)


def test_a_classical_network_trains_in_the_same_loop(scaled_iris):
    torch.manual_seed(0)
    x, network = torch.tensor(scaled_iris), torch.nn.Linear(4, 2).double()
    affinities = PerplexityAffinity()(x)
    start = KLLoss()(network(x), affinities).item()
    history = train(network, x, DenseKL(affinities.numpy()), Schedule(200), Adam(network, 0.08))
    assert history[0] == start
    assert history[-1] < 0.3 < start


def test_callbacks_see_each_step_and_can_stop_the_fit(iris):
    steps = []
    model = QuantumTSNE(
        head="linear", callbacks=[steps.append, lambda step: step.iteration == 4]
    ).fit(iris[0])
    assert [step.iteration for step in steps] == [0, 1, 2, 3, 4]
    assert [step.kl_divergence for step in steps] == list(model.history_)
    np.testing.assert_allclose(steps[-1].embedding, model.embedding_, atol=1e-12)


@pytest.mark.parametrize(
    ("verbose", "patience", "shown"),
    [("auto", 600, False), ("auto", 0, True), (True, 600, True), (False, 0, False)],
)
def test_the_bar_appears_only_on_long_fits(monkeypatch, capsys, iris, verbose, patience, shown):
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", patience)
    QuantumTSNE(max_iter=5, verbose=verbose, callbacks=lambda _: time.sleep(0.02)).fit(iris[0])
    assert ("5/5" in capsys.readouterr().err) == shown


@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning")
@pytest.mark.parametrize("shots", [64, 1000, 8192])
def test_the_predicted_error_of_shots_is_the_real_one(iris, scaled_iris, iris_model, shots):
    sampler, needs = copy.deepcopy(iris_model).set_params(shots=shots), iris_model._map.shot_needs
    maps = np.array([sampler.transform(iris[0]) for _ in range(20)])
    affinities = PerplexityAffinity()(scaled_iris)
    rise = np.mean([KLLoss()(y, affinities) for y in maps]) - iris_model.kl_divergence_
    scatter = np.linalg.norm(maps - iris_model.embedding_, axis=2).mean()
    assert needs.rise_at(shots) == pytest.approx(rise, rel=0.25)
    assert needs.scatter_at(shots) == pytest.approx(scatter, rel=0.05)


def test_the_repulsion_of_far_points_is_not_rounded_away():
    y = 1e6 * np.random.default_rng(0).normal(size=(600, 2))
    assert repulsion(y, np.ones(600))[0] == pytest.approx(np.mean(1 / pdist(y) ** 2), rel=1e-3)


def test_hundreds_of_duplicates_keep_their_affinities():
    rows = np.random.default_rng(0).normal(size=(600, 2))
    rows[:450] = 9
    objective = Metric(rows, 1.0).loss(DeviceSpec())
    y = np.random.default_rng(1).normal(size=(600, 2))
    assert objective.quick_kl(y) == pytest.approx(objective.kl(y), abs=0.01)
