import io

import numpy as np
import pandas as pd
import pennylane as qp
import pytest
from matplotlib.figure import Figure

from pl_qtsne import QuantumTSNE
from pl_qtsne.errors import InputError
from pl_qtsne.report import plot_circuit, plot_loss, plot_map
from pl_qtsne.report.figures import rendered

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


@pytest.mark.parametrize("n_dimensions", [1, 2, 3])
def test_error_bars_reach_one_error_each_way_along_each_axis(n_dimensions):
    point, error = (
        np.array([[5.0, 6, 7]])[:, :n_dimensions],
        np.array([[1, 2, 3]])[:, :n_dimensions],
    )
    ax = Figure().add_subplot(projection="3d" if n_dimensions == 3 else None)
    (line,) = plot_map(point, errors=error, ax=ax).lines
    ends = np.transpose(line.get_data_3d() if n_dimensions == 3 else line.get_data())
    for axis, (low, high, gap) in enumerate(ends.reshape(n_dimensions, 3, -1)):
        step = error[0, axis] * np.eye(n_dimensions)[axis]
        np.testing.assert_array_equal(low[:n_dimensions], point[0] - step)
        np.testing.assert_array_equal(high[:n_dimensions], point[0] + step)
        assert np.isnan(gap).all()


@pytest.mark.parametrize("form", [dict, pd.DataFrame, lambda both: np.c_[both["h"], both["J"]]])
def test_several_labels_get_a_panel_each(form):
    both = {"h": POINTS[:, 2], "J": np.arange(60) % 2}
    left, right = plot_map(POINTS[:, :2], form(both), ax=Figure().subplots(1, 2))
    np.testing.assert_array_equal(left.collections[0].get_array(), both["h"])
    np.testing.assert_array_equal(right.collections[1].get_offsets(), POINTS[1::2, :2])
    with pytest.raises(InputError, match="2 axes, one for each label"):
        drawn(POINTS, form(both))


@pytest.mark.parametrize(
    ("labels", "path", "lines"),
    [
        (None, True, [[0, 1, 2, 3]]),
        (None, [3, 1], [[3, 1]]),
        ({"t": [0.3, np.nan, 0.1, 0.2], "phase": list("abab")}, "t", [[2, 3, 0]]),
        ({"h": [2, 1, 1, 2], "id": list("pqrs"), "J": [5, 6, 5, 6]}, "h", [[2, 0], [1, 3]]),
        ({"t": [0, 1, 0, 1]}, "t", [[0, 1], [2, 3]]),
    ],
)
def test_a_path_joins_points_in_order_with_a_line_for_each_sweep(labels, path, lines):
    axes = Figure().subplots(len(labels or "x"), squeeze=False)
    plot_map(POINTS[:4, :2], labels, path=path, ax=axes)
    expected = np.vstack([[*POINTS[rows, :2], [np.nan] * 2] for rows in lines])[:-1]
    np.testing.assert_array_equal(axes[0, 0].lines[0].get_xydata(), expected)


@pytest.mark.parametrize("path", ["kind", "nothing", [0, 2], [-1], [0.5]])
def test_a_path_that_names_no_points_is_refused(path):
    with pytest.raises(InputError, match="path must"):
        plot_map(POINTS[:2], {"kind": ["a", "b"]}, path=path)


def test_points_above_the_threshold_get_a_ring():
    ax = plot_map(POINTS[:4, :2], novelty=[0.5, 0.995, 0.99, 1], ax=Figure().add_subplot())
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), POINTS[[1, 3], :2])
    assert [text.get_text() for text in ax.get_legend().texts] == ["novelty > 0.99"]


def test_labels_of_other_points_are_refused():
    with pytest.raises(InputError, match="each of the 60 points"):
        drawn(POINTS, ["a", "b"])


def test_letters_that_the_font_lacks_get_one_warning():
    figure = Figure()
    plot_map(POINTS[:2, :2], ["企鹅", "海豹"], ax=figure.add_subplot())
    with pytest.warns(UserWarning, match="drawn as boxes") as caught:
        rendered(figure)
    assert len(caught) == 1


def test_the_loss_curve_is_the_history():
    ax = Figure().add_subplot()
    assert plot_loss([3, 2, 1.5], ax=ax) is ax
    assert ax.lines[0].get_xydata().tolist() == [[0, 3], [1, 2], [2, 1.5]]
    warm, tuned = plot_loss([3, 2, 1.5], n_warm_steps=2, ax=Figure().add_subplot()).lines
    assert (warm.get_label(), tuned.get_xydata().tolist()) == ("2 on the simulator", [[2, 1.5]])


def test_the_circuit_shows_each_gate_on_its_wire_and_in_order():
    def ansatz(weights, wires):
        qp.RX(weights[0], wires[0])
        qp.CNOT([wires[2], wires[0]])
        qp.IsingZZ(weights[1], wires[1:])

    table = pd.DataFrame(POINTS, columns=["$a$", "b", "c"])
    model = QuantumTSNE(ansatz=ansatz, weight_shape=2, n_layers=1, max_iter=0).fit(table)
    ax = Figure().add_subplot()
    assert plot_circuit(model, ax=ax) is ax
    boxes = [(*text.get_position(), text.get_text()) for text in ax.texts[:-3]]
    encoding = [(0, wire, "RY") for wire in range(3)]
    assert boxes == [*encoding, (1, 0, "RX"), (2, 0, "X"), (3, 1, "ZZ"), (3, 2, "ZZ")]
    assert [line.get_xydata().tolist() for line in ax.lines if line.get_marker() == "o"] == [
        [[2, 2]]
    ]
