import io

import pytest
from matplotlib.figure import Figure

from pl_qtsne.errors import InputError
from pl_qtsne.plugins.qiskit_device import QiskitDevice
from pl_qtsne.report.chip_plot import plot_layout


@pytest.mark.parametrize(("name", "n_qubits"), [("fake_torino", 133), ("fake_manila", 5)])
def test_the_wires_are_marked_on_their_qubits(name, n_qubits):
    device, figure = QiskitDevice(backend=name), Figure()
    ax = plot_layout(device, labels=["a", r"$\bad$", "c"], ax=figure.add_subplot())
    figure.savefig(io.BytesIO())
    places = {int(text.get_text()): list(text.get_position()) for text in ax.texts}
    assert len(set(map(tuple, places.values()))) == n_qubits
    assert ax.collections[-1].get_offsets().tolist() == [places[q] for q in device.layout(3)]
    assert ax.get_legend().get_texts()[0].get_text() == f"{device.layout(3)[0]}: a"


def test_a_given_layout_is_drawn():
    ax = plot_layout("fake_manila", qubits=[3, 4], ax=Figure().add_subplot())
    assert [text.get_text() for text in ax.get_legend().get_texts()[:2]] == [
        "3: wire 0",
        "4: wire 1",
    ]


def test_each_packed_copy_is_marked():
    device = QiskitDevice(backend="fake_torino")
    chains = device.layouts(4)
    ax = plot_layout(device, 4, copies=chains, ax=Figure().add_subplot())
    places = {text.get_position(): int(text.get_text()) for text in ax.texts}
    rings = [drawn.get_offsets() for drawn in ax.collections[-2 * len(chains) - 1 : -1 : 2]]
    assert [[places[tuple(place)] for place in ring] for ring in rings] == chains
    assert ax.get_title().endswith(f"in {len(chains)} copies")


def test_what_cannot_be_drawn_is_refused():
    for name, keywords, message in [
        ("aer", {"n_wires": 2}, "no couplers"),
        ("fake_manila", {}, "n_wires"),
        ("fake_manila", {"qubits": [9]}, "qubits must be"),
        ("fake_manila", {"n_wires": 2, "labels": ["a"]}, "name 2 wires"),
    ]:
        with pytest.raises(InputError, match=message):
            plot_layout(name, **keywords)
