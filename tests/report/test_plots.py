import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from pl_qtsne.report import plot_map

POINTS = np.random.default_rng(0).normal(size=(60, 3))


def drawn(points, labels):
    figure = Figure()
    ax = figure.add_subplot(projection="3d" if points.shape[1] == 3 else None)
    assert plot_map(points, labels, ax=ax) is ax
    figure.savefig(io.BytesIO())
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == len(points)
    return ax


@pytest.mark.parametrize("n_dimensions", [1, 2, 3])
def test_labels_stay_text(n_dimensions):
    labels = pd.Series([r"$\bad{$", "_hidden", None] * 20, name="$5 or $6")
    legend = drawn(POINTS[:, :n_dimensions], labels).get_legend()
    assert [text.get_text() for text in legend.texts] == [r"\$\bad{\$", "_hidden", "(missing)"]
    assert legend.get_title().get_text() == r"\$5 or \$6"


def test_numbers_get_a_colour_bar_and_few_whole_numbers_a_legend():
    assert len(drawn(POINTS[:, :2], [np.nan, *POINTS[1:, 2]]).figure.axes) == 2
    legend = drawn(POINTS[:, :2], [10.0, 2.0] * 30).get_legend()
    assert [text.get_text() for text in legend.texts] == ["2", "10"]


def test_many_classes_do_not_flood_the_legend():
    assert len(drawn(POINTS[:, :2], [f"name {k}" for k in range(60)]).get_legend().texts) == 21
