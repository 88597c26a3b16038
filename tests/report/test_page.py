import ast
import html
import re

import numpy as np
import pennylane as qp
import pytest
from scipy.spatial.distance import cdist
from sklearn.manifold import TSNE, trustworthiness

from pl_qtsne import QuantumTSNE, States, datasets
from pl_qtsne.analysis.phases import find_phases
from pl_qtsne.errors import InputError
from pl_qtsne.report import write_report
from pl_qtsne.report.yardstick import yardstick
from pl_qtsne.tsne.metric import Metric

ROWS = np.random.default_rng(0).uniform(size=(40, 3)) * [1, 10, 100]
SCALED = (ROWS - ROWS.min(axis=0)) / np.ptp(ROWS, axis=0)

pytestmark = pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning")


@pytest.fixture
def report(tmp_path):
    def texts_by_id(model, *arguments, **keywords):
        write_report(tmp_path / "report.html", model, *arguments, **keywords)
        page = (tmp_path / "report.html").read_text()
        prose = re.sub(r"<script.*?</script>", "", page, flags=re.DOTALL)
        found = re.findall(r' id="([\w-]+)"[^>]*>([^<]*)', prose)
        return {name: html.unescape(text) for name, text in found} | {"all": prose}

    return texts_by_id


def repeat_of(page):
    exec(page["python"], names := {})
    return names["repeat"]


def settings_in(page):
    return dict(re.findall(r'"row">(\w+)</th><td>([^<]*)', html.unescape(page["all"])))


def fitted(data, distances=None, **settings):
    return QuantumTSNE(max_iter=2, n_layers=1, random_state=3, **settings).fit(
        data, distances=distances
    )


def test_a_tables_report_has_its_figures_and_repeats_the_fit(report):
    model = fitted(ROWS, perplexity=7)
    page = report(model, ROWS)
    assert page["kl"] == f"{model.kl_divergence_:.3f}"
    assert page["trustworthiness"] == f"{trustworthiness(SCALED, model.embedding_):.3f}"
    assert {"loss", "circuit", "information", "settings", "versions"} <= set(
        page
    ) and "layout" not in page
    assert f"<td>{qp.__version__}</td>" in page["all"]
    assert "40 rows of 3 columns" in page["summary"]
    assert "qtsne.qubit, an exact simulator" in page["summary"]
    np.testing.assert_array_equal(repeat_of(page)(ROWS).embedding_, model.embedding_)


def test_what_a_page_cannot_hold_is_an_argument_of_its_script(report):
    def ansatz(weights, wires):
        qp.RX(weights[0], wires[0])
        qp.CNOT(wires[:2])

    given = {"ansatz": ansatz, "observables": [qp.X(0), qp.Z(1) @ qp.Z(2)]}
    distances = cdist(ROWS, ROWS)
    model = fitted(ROWS, distances, weight_shape=(1,), seriation=np.array([2, 0, 1]), **given)
    again = repeat_of(report(model, ROWS, distances=distances))(ROWS, distances, **given)
    np.testing.assert_array_equal(again.embedding_, model.embedding_)


def test_the_settings_are_those_that_the_fit_chose(report, random_vectors, iris, iris_model):
    shown = settings_in(report(iris_model, iris[0]))
    assert "'auto'" not in shown.values()
    assert (shown["perplexity"], shown["n_qubits"], shown["head"]) == ("30.0", "4", "'network'")
    assert shown["metric"] == "'euclidean'" and int(shown["max_iter"]) == len(iris_model.history_)
    states = States.from_vectors(random_vectors(13, 2))
    model = fitted(states)
    shown = settings_in(report(model, states))
    names = "perplexity", "metric", "fidelity_method", "n_qubits", "head", "learning_rate"
    chosen = {name: ast.literal_eval(shown[name]) for name in names}
    np.testing.assert_array_equal(fitted(states, **chosen).embedding_, model.embedding_)


@pytest.mark.slow
def test_states_that_were_measured_once_are_described_so(report, random_vectors):
    states = States.from_vectors(random_vectors(12, 2))
    model = QuantumTSNE(max_iter=2, strategy="shadows", device="default.qubit", shots=32)
    page = report(model.fit(states), states)
    assert "measured once on default.qubit" in page["summary"]
    assert settings_in(page)["metric"] == "'correlations'"


def test_the_yardstick_is_as_good_as_scikit_learns_tsne(report):
    rows = np.random.default_rng(1).normal(size=(60, 5))
    rows = (rows - rows.min(axis=0)) / np.ptp(rows, axis=0)
    page = report(fitted(rows, perplexity=10), rows)
    theirs = TSNE(perplexity=10, method="exact", random_state=0).fit(rows).kl_divergence_
    assert float(page["free-kl"]) == pytest.approx(theirs, rel=0.15)
    assert float(page["kl"]) > 1.15 * theirs and "own-kl" not in page  # two steps are the control


def test_the_yardstick_of_many_points_judges_both_maps_on_one_sample():
    rng = np.random.default_rng(0)
    rows = rng.uniform(size=(3000, 2))
    true = yardstick(100 * rows, Metric(rows, 30.0), 200)
    shuffled = yardstick(100 * rng.permutation(rows), Metric(rows, 30.0), 200)
    assert true.n_points == 200 and true.free == shuffled.free
    assert true.own == pytest.approx(true.free, abs=0.1) and shuffled.own > true.free + 1


@pytest.mark.slow
def test_a_warm_start_is_told_from_the_steps_on_the_device(report):
    steps = []
    settings = {"max_iter": 25, "n_layers": 1, "shots": 64, "random_state": 0}
    model = QuantumTSNE(device=(device := qp.device("default.qubit")), **settings)
    with qp.Tracker(device) as tracker:
        model.set_params(callbacks=lambda _: steps.append(tracker.totals.get("shots", 0)))
        model.fit(ROWS[:6])
    assert steps.count(0) == 23
    assert (
        "23 of the 25 steps ran on the simulator, and the other 2"
        in report(model, ROWS[:6])["steps"]
    )
    assert "23 of the 25 steps" in report(model)["steps"]
    assert (
        "All 2 steps ran on the device"
        in report(fitted(ROWS[:6], shots=64, strategy="textbook"))["steps"]
    )


@pytest.mark.slow
def test_a_device_that_is_set_after_the_fit_is_not_the_fits(report):
    page = report(fitted(ROWS).set_params(device="fake_manila", shots=64), ROWS)
    assert "fake_manila" not in page["all"]


def test_trustworthiness_is_by_the_fits_own_distances(report, random_vectors):
    vectors = random_vectors(40, 2)
    states = States.from_vectors(vectors)
    distances = (1 - abs(vectors @ vectors.conj().T) ** 2).clip(0) * (1 - np.eye(40))
    other = cdist(ROWS, ROWS)
    for data, given, truth in ((states, None, distances), (states, other, other)):
        model = fitted(data, given)
        expected = trustworthiness(truth, model.embedding_, metric="precomputed")
        assert report(model, data, distances=given)["trustworthiness"] == f"{expected:.3f}"


def test_a_report_runs_nothing_on_the_models_device(report):
    def circuit(row):
        qp.RY(row[0], 0)
        qp.RX(row[1], 1)

    states, device = States.from_circuit(circuit, SCALED[:12], 2), qp.device("default.qubit")
    with qp.Tracker(device) as tracker:
        model = fitted(states, device=device, shots=50, fidelity_method="swap")
        used = dict(tracker.totals)
        page = report(model, states)
    assert tracker.totals == used and used["shots"] > 0
    assert float(page["trustworthiness"]) > 0 and "repeat(X, device)" in page["python"]


def test_a_fit_on_a_chip_shows_its_layout_and_its_cost(report, tmp_path):
    model = fitted(ROWS[:12], device="fake_manila", shots=64)
    page, spent = report(model), model.spent_
    assert (page["shots"], page["jobs"]) == (f"{model.usage_.shots:,}", str(model.usage_.jobs))
    assert "layout" in page and "nothing is billed" in page["all"] and model.spent_ == spent
    model.save(tmp_path / "model.npz")
    loaded = report(QuantumTSNE.load(tmp_path / "model.npz"))
    assert all("fake_manila, a simulated chip" in own["summary"] for own in (page, loaded))
    assert f"qubits {', '.join(map(str, model.layout_))}." in loaded["all"]
    assert (loaded["shots"], loaded["trustworthiness"]) == (page["shots"], "not measured")


@pytest.mark.slow
def test_a_packed_run_counts_its_copies(report):
    page = report(fitted(ROWS[:12], device="fake_fez", shots=64), ROWS[:12])
    found = re.search(r"(\d+) copies.*on (\d+) qubits, with (\d+) two", page["packing"])
    n_copies, n_qubits, in_each = map(int, found.groups())
    assert n_copies > 20 and n_qubits == 3 * n_copies
    assert in_each * n_copies == int(page["two-qubit-gates"]) and f"{in_each} CZ" in page["all"]


@pytest.mark.slow
def test_a_loaded_model_does_not_call_an_unknown_device_free(report, tmp_path):
    fitted(ROWS[:6], device=qp.device("default.qubit"), shots=64).save(tmp_path / "model.npz")
    page = report(QuantumTSNE.load(tmp_path / "model.npz"), ROWS[:6])
    assert "does not keep" in page["summary"] and "nothing is billed" not in page["all"]
    assert "1 of the 2 steps" in page["steps"]


def test_phases_come_with_their_boundary_and_order_parameters(report):
    states, anisotropies = (own[::4] for own in datasets.xxz_chain(4))
    phases, model = find_phases(states, anisotropies), fitted(states)
    page, best = report(model, states, phases=phases), phases.order_parameters[0]
    assert page["n-phases"] == "2" and "Boundary at" in page["phases"]
    means = (f"<td>{best.values[phases.labels == k].mean():.3g}</td>" for k in range(2))
    assert f"<td>{best.score:.2f}</td>{''.join(means)}" in page["all"]
    with pytest.raises(InputError, match="phases must be those of the 40 training points"):
        report(fitted(ROWS), phases=phases)


def test_other_data_is_refused(report):
    with pytest.raises(InputError, match="40 training points, but there are 39"):
        report(fitted(ROWS), ROWS[1:])
