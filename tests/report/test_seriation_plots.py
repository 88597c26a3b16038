import io

import numpy as np
import pytest
from matplotlib.figure import Figure

from pl_qtsne.cli.jobs import report_seriation
from pl_qtsne.report.seriation_plots import plot_seriation
from pl_qtsne.seriation import seriate_similarity

PLACES = np.array([2, 0, 4, 1, 3])
CHAIN = 0.5 ** np.abs(PLACES[:, None] - PLACES)


def panels(result):
    figure = Figure(layout="constrained", figsize=(11, 9.5), dpi=30)
    assert plot_seriation(result, figure=figure) is figure
    figure.savefig(io.BytesIO())
    return [ax for ax in figure.axes if ax.get_title()]


def test_the_panels_show_the_result_and_names_stay_text():
    result = seriate_similarity(CHAIN, names=[r"$\bad{$", "b\n", "c", "d", "long" * 20 + "_7"])
    before, after, spectrum, embedding = panels(result)
    np.testing.assert_array_equal(before.images[0].get_array().filled(1), CHAIN)
    np.testing.assert_array_equal(after.images[0].get_array().diagonal(1), 0.5)
    np.testing.assert_array_equal(spectrum.lines[0].get_ydata(), result.eigenvalues)
    np.testing.assert_array_equal(embedding.collections[1].get_offsets(), result.embedding())
    names = [label.get_text() for label in before.get_yticklabels()]
    assert names[:4] == [r"\$\bad{\$", "b ", "c", "d"]
    assert names[4].endswith("_7") and len(names[4]) < 30
    assert [label.get_text() for label in after.get_xticklabels()] == [
        names[site] for site in result.order
    ]


@pytest.mark.parametrize("n_sites", [1, 2, 60])
def test_a_result_without_an_order_says_so(n_sites):
    before, *_ = panels(seriate_similarity(np.zeros((n_sites, n_sites))))
    assert before.figure.figure.get_suptitle() == "The data supports no order"
    assert len(before.get_xticks()) < 20


def test_a_weakly_linked_site_does_not_squeeze_the_rest_into_a_dot():
    weights = 0.7 ** np.abs(np.subtract.outer(range(15), range(15)))
    weights[7] = weights[:, 7] = 1e-4
    embedding = panels(seriate_similarity(weights))[3]
    assert embedding.get_title().startswith("Normalised")
    assert np.abs(embedding.collections[1].get_offsets()[:, 0]).max() < 0.5


@pytest.mark.parametrize(("name", "start"), [("order.png", b"\x89PNG"), ("order.PDF", b"%PDF")])
def test_the_report_prints_and_saves(tmp_path, capsys, name, start):
    result, picture = seriate_similarity(CHAIN, names=["[b]c", *"aebd"]), tmp_path / "new" / name
    report_seriation(result, picture)
    assert capsys.readouterr().out == f"{result}\nWrote {picture}.\n"
    assert "b, [b]c, d" in str(result) or "d, [b]c, b" in str(result)
    assert picture.read_bytes().startswith(start)
