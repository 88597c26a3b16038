"""The tutorials run, draw their pictures, and what their prose claims is so."""

import json
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

TUTORIALS = Path(__file__).parents[1] / "tutorials"
NAMES = sorted(path.parent.name for path in TUTORIALS.glob("*/demo.py"))
KEYS = {
    *("title", "authors", "dateOfPublication", "dateOfLastModification", "categories", "tags"),
    *("previewImages", "seoDescription", "doi", "references", "basedOnPapers"),
    *("referencedByPapers", "relatedContent"),
}


@pytest.mark.parametrize("name", NAMES)
def test_a_tutorial_has_the_form_of_a_pennylane_demo(name):
    text = (TUTORIALS / name / "demo.py").read_text("utf-8")
    metadata = json.loads((TUTORIALS / name / "metadata.json").read_text("utf-8"))
    title = metadata["title"]
    assert set(metadata) == KEYS
    assert text.startswith(f'r"""{title}\n{"=" * len(title)}\n')
    assert set(re.findall("^##+$", text, re.MULTILINE)) == {"#" * 79}
    cited = set(re.findall(r"\[#(\w+)\]_", text))
    assert cited == set(re.findall(r"\.\. \[#(\w+)\]", text.partition("# References\n")[2]))
    assert cited == {reference["id"] for reference in metadata["references"]}
    assert all((TUTORIALS / name / image["uri"]).exists() for image in metadata["previewImages"])
    assert {related["id"] for related in metadata["relatedContent"]} <= set(NAMES)


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs a tutorial, and gives its variables."""
    shown = []

    def show():
        plt.gcf().canvas.draw()
        shown.append(plt.gcf())
        plt.close()

    def variables_of(name):
        with plt.rc_context(), torch.random.fork_rng(devices=[]):
            found = runpy.run_path(str(TUTORIALS / name / "demo.py"), run_name="__main__")
        assert len(shown) >= 2 and not any(tmp_path.iterdir())
        return SimpleNamespace(**found)

    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", show)
    monkeypatch.chdir(tmp_path)
    return variables_of


@pytest.mark.slow
def test_iris(run):
    t = run("iris")
    np.testing.assert_allclose(t.by_our_qnode, t.paper.embedding_, atol=1e-9)
    assert t.kl.item() > 3 * t.paper.kl_divergence_ > 3 * t.default.kl_divergence_
    assert t.frozen.kl_divergence_ == pytest.approx(t.default.kl_divergence_, rel=0.1)
    judge = KNeighborsClassifier().fit(t.model.embedding_, t.species[~t.is_new])
    assert judge.score(t.placed, t.species[t.is_new]) > 0.88


@pytest.mark.slow
def test_quantum_states(run):
    t = run("quantum_states")
    assert t.recalls[1] > t.recalls[0] > 0.6
    along = np.linalg.norm(t.placed - t.placed[0], axis=1)
    assert spearmanr(along, t.fields[1::2]).statistic > 0.95
    assert 0.6 < t.fastest < 1


@pytest.mark.slow
def test_seriation(run):
    t = run("seriation")
    assert not np.ptp((t.shuffle[t.result.order] // 3).reshape(4, 3), axis=1).any()
    assert t.losses["seriated"][3] < 0.01 and t.losses["shuffled"][3] > 0.5
    assert t.result.supported and not t.noise.supported
    assert (np.abs(np.diff(t.mix_up[t.wire_order])) == 1).all()


@pytest.mark.slow
def test_hardware(run, capsys):
    t = run("hardware")
    assert t.model.device.startswith("fake_")
    assert "nothing was sent" in capsys.readouterr().out
    textbook, scratch, warm = t.seconds.values()
    assert textbook > 2 * 86_400 and warm < 60 < scratch <= 600
    assert t.steps == [599]
    assert (t.model.usage_.jobs, t.model.usage_.shots) == (t.plan.jobs, t.plan.shots)


@pytest.mark.slow
def test_own_ansatz(run):
    t = run("own_ansatz")
    torch.testing.assert_close(*t.gradients)
    with_ring, without = (line.get_ydata()[-1] for line in t.curves.lines)
    assert with_ring == pytest.approx(without, rel=0.2) and min(t.accuracies.values()) > 0.8


@pytest.mark.slow
def test_dmrg_on_a_chip(run):
    t = run("dmrg_on_a_chip")
    assert (np.abs(np.diff(np.argsort(t.shuffle)[t.order])) == 1).all()
    assert t.loaded.fidelities[:16].min() > 0.95
    assert (1 - t.control.fidelities[:4] > 10 * (1 - t.loaded.fidelities[:16:4])).all()
    assert t.shadows.usage.qpu_seconds <= 60
    y = t.model.embedding_
    assert cross_val_score(KNeighborsClassifier(3), y, t.phases).mean() >= 0.9
    assert spearmanr(np.linalg.norm(y - y[0], axis=1), -t.fields).statistic > 0.95


@pytest.mark.slow
def test_phase_diagram(run):
    t = run("phase_diagram")
    assert t.phases.n_phases == 3 and len(t.order.observable.wires) >= 3
    assert t.ordinary.max() < 0.99 < t.strange.min()
    assert np.abs(t.decoded - t.true).max() < 0.15 * np.ptp(t.true)
