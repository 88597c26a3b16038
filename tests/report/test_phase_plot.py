import numpy as np
import pytest

from pl_qtsne import datasets, find_phases
from pl_qtsne.errors import InputError
from pl_qtsne.report import plot_phases
from pl_qtsne.report.figures import file_figure


def test_one_parameter_gives_a_band_beside_the_map():
    phases = find_phases(*datasets.ising_chain(5, np.linspace(0.1, 2, 20)))
    points = np.arange(40.0).reshape(20, 2)
    diagram, beside = plot_phases(phases, points, figure=file_figure())
    [band] = diagram.patches
    assert band.get_width() == pytest.approx(2 * phases.boundary_errors.item())
    assert band.get_x() + band.get_width() / 2 == pytest.approx(phases.boundaries.item())
    np.testing.assert_array_equal(beside.collections[1].get_offsets(), points[phases.labels == 1])
    with pytest.raises(InputError, match="embedding must have shape"):
        plot_phases(phases, points[:5])


def test_two_parameters_give_a_plane_with_boundary_points():
    grid = np.indices((8, 6)).reshape(2, -1).T
    phases = find_phases((grid[:, :1] > 3) * 1.0, {"$a$": grid[:, 0], "b": grid[:, 1]})
    [ax] = plot_phases(phases, figure=file_figure())
    assert ax.get_xlabel() == r"\$a\$"
    np.testing.assert_allclose(ax.lines[0].get_xydata(), np.c_[[3.5] * 6, range(6)], atol=0.1)
