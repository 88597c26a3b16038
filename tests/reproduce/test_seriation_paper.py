import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from sklearn.metrics import mutual_info_score

from pl_qtsne.born import BornMachine
from pl_qtsne.datasets.bitstrings import bars_and_stripes, random_ising_tree
from pl_qtsne.errors import InputError
from pl_qtsne.reproduce import seriation_experiments as experiments
from pl_qtsne.reproduce.seriation import FILES, rates, run
from pl_qtsne.reproduce.seriation_experiments import DATA_SETS, Trials, compare_orders, spectra
from pl_qtsne.reproduce.seriation_figures import tree_figure
from pl_qtsne.seriation import seriate_samples

MPS, TREES, IMAGES = DATA_SETS


@pytest.mark.slow
def test_a_run_writes_its_files_and_says_what_they_hold(tmp_path):
    out, said = tmp_path / "new" / "folder", []
    run(out, 1, 0, said.append)
    assert {file.name for file in out.iterdir()} == set(FILES)
    assert all(imread(file)[..., :3].std() > 0.05 for file in out.glob("*.png"))
    losses = pd.read_csv(out / "trials.csv").query("data == 'bars and stripes'")
    np.testing.assert_allclose(losses.nll - losses.kl, np.log(22), rtol=1e-6)
    kl = losses.query("bond_dimension == 8").set_index("order").kl
    assert kl["seriated"] < 1e-3 < 0.1 < kl["random"]
    assert f"bars and stripes 8 0.000 {kl['random']:.3f} 100.0% 0.0%" in " ".join(said[-1].split())


def test_rates_apply_the_margin_to_each_pair():
    curves = np.ones((2, 4, 3, 1))
    curves[0, :, 0, 0] = 0.5, 0.98, 0.995, 1.2
    table = rates([Trials(curves, np.full(4, 9.0))] * 3).set_index(["data", "bond"]).loc[MPS.name]
    assert table.loc[2].tolist() == ["0.988", "1.000", "50.0%", "25.0%", "25.0%"]
    assert table.loc[8].tolist() == ["1.000", "1.000", "0.0%", "0.0%", "0.0%"]
    assert table.loc["all"].tolist() == ["1.000", "1.000", "16.7%", "8.3%", "8.3%"]


def test_one_loss_in_thousands_is_not_rounded_away():
    curves = np.ones((2, 1000, 3, 1))
    curves[0] = 0.5
    curves[0, 0, 0] = 2
    row = rates([Trials(curves, np.zeros(1000))] * 3).iloc[3]
    assert (row["better KL"], row["worse KL"]) == ("99.9%", "0.1%")


def test_the_two_models_of_a_trial_differ_only_in_their_order(mocker):
    mocker.patch.object(experiments, "BOND_DIMENSIONS", (2,))
    fits = mocker.spy(BornMachine, "fit")
    long = compare_orders(TREES, 2, 0, print)
    (model, seriated), (rival, shuffled), (_, next_trial) = (c.args for c in fits.mock_calls[:3])
    assert model.get_params() == rival.get_params()
    assert (
        sorted(seriated.T.tolist()) == sorted(shuffled.T.tolist()) != sorted(next_trial.T.tolist())
    )
    assert long.nll[:, 0, 0] == pytest.approx([-model.score(seriated), -rival.score(shuffled)])
    np.testing.assert_array_equal(compare_orders(TREES, 1, 0, print).curves, long.curves[:, :1])
    assert (compare_orders(TREES, 1, 1, print).kl != long.kl[:, :1]).all()


def test_the_gap_of_bars_and_stripes_opens_towards_its_closed_form():
    pixels = bars_and_stripes(4, 3).T
    row, column, neither = (mutual_info_score(pixels[0], pixels[k]) for k in (1, 3, 4))
    low, high = 4 * column + 8 * neither, 3 * row + 9 * neither
    values = spectra(IMAGES, 8, seed=0).mean(axis=0)
    np.testing.assert_allclose(values[-1, [1, 3, 4, 5]], [low, low, high, high], atol=0.015)
    assert values[1, 4] - values[1, 3] < 0.8 * (high - low)


def test_the_embeddings_graph_is_the_tree():
    tree = random_ising_tree(12, 0)
    figure = tree_figure(tree.couplings, seriate_samples(tree.sample(5000, 0), method="spectral"))
    for ax in figure.axes:
        lines, dots = ax.collections
        spins = {tuple(place): spin for spin, place in enumerate(dots.get_offsets().tolist())}
        edges = [sorted(spins[tuple(end)] for end in line) for line in lines.get_segments()]
        assert sorted(edges) == np.argwhere(np.triu(tree.couplings)).tolist()


@pytest.mark.parametrize(
    ("trials", "seed", "message"),
    [(0, 0, "trials must be"), (10**9, 0, "from 1 to 10,000"), (1, -1, "seed must be")],
)
def test_bad_settings_are_refused_before_anything_is_written(trials, seed, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(tmp_path / "out", trials, seed, print)
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("data", DATA_SETS, ids=lambda data: data.name)
def test_seriation_wins_most_trials(data):
    assert experiments.better(*compare_orders(data, 10, 1, print).kl).mean() >= 0.8
