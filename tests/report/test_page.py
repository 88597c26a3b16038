import html
import re

import numpy as np
import pennylane as qp
import pytest
from scipy.spatial.distance import cdist
from sklearn.manifold import trustworthiness

from pl_qtsne import QuantumTSNE, States
from pl_qtsne.errors import InputError
from pl_qtsne.report import write_report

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
    np.testing.assert_array_equal(eval(page["python"]).fit_transform(ROWS), model.embedding_)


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
    assert float(page["trustworthiness"]) > 0 and "device=<default.qubit>" in page["python"]


def test_a_fit_on_a_chip_shows_its_layout_and_its_cost(report, tmp_path):
    model = fitted(ROWS[:12], device="fake_manila", shots=64)
    page, spent = report(model), model.spent_
    assert (page["shots"], page["jobs"]) == (f"{model.usage_.shots:,}", str(model.usage_.jobs))
    assert "layout" in page and "nothing is billed" in page["all"] and model.spent_ == spent
    model.save(tmp_path / "model.npz")
    loaded = report(QuantumTSNE.load(tmp_path / "model.npz"))
    assert f"qubits {', '.join(map(str, model.layout_))}." in loaded["all"]
    assert (loaded["shots"], loaded["trustworthiness"]) == (page["shots"], "not measured")


def test_other_data_is_refused(report):
    with pytest.raises(InputError, match="40 training points, but there are 39"):
        report(fitted(ROWS), ROWS[1:])
