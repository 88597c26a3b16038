import numpy as np
import pytest

from pl_qtsne.training.schedule import Schedule


def run(pace, kl):
    history, stages = [], []
    for stage in pace.steps(history):
        history.append(kl(stage.iteration))
        stages.append(stage)
    assert list(pace.steps(history)) == stages  # as a resumed run finds them
    assert [stage.iteration for stage in stages] == [*range(len(stages))]
    return stages


def test_a_run_ends_once_its_cost_is_level():
    pace = Schedule(1200, stops=True)
    assert len(run(pace, lambda step: 0.999**step)) == 1200
    assert len(run(Schedule(1200), lambda _: 1.0)) == 1200
    stages = run(pace, lambda step: 0.999 ** min(step, 225))
    assert len(stages) == 375 + 200
    assert [stages[k].rate for k in (374, 475, -1)] == pytest.approx([1, 0.5, 0.005])


def test_exaggeration_fades_in_the_first_quarter():
    factors = [stage.exaggeration for stage in run(Schedule(200, exaggerates=True), float)]
    np.testing.assert_allclose(factors, np.interp(range(200), [0, 50], [4, 1]))


def test_the_device_takes_over_gently():
    stages = run(Schedule(4, n_warm_steps=40), float)
    assert [stage.on_simulator for stage in stages] == [True] * 40 + [False] * 4
    assert [stage.rate for stage in stages[40:]] == pytest.approx([0.1, 0.075, 0.05, 0.025])
