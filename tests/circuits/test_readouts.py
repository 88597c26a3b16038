import numpy as np
import pennylane as qp
import pytest

from pl_qtsne.circuits.readouts import Readouts, settings_for
from pl_qtsne.errors import InputError


def test_observables_survive_their_expansion():
    hermitian = qp.Hermitian(np.array([[1, 2 - 1j], [2 + 1j, -3]]), wires=2)
    given = [qp.X(0) @ qp.Y(2) - 0.5 * qp.Z(1), hermitian, qp.Projector([1], wires=0), qp.H(1)]
    for before, after in zip(given, Readouts.of(given).observables(), strict=True):
        matrices = [qp.matrix(observable, wire_order=range(3)) for observable in (before, after)]
        np.testing.assert_allclose(*matrices, atol=1e-14)


def test_commuting_words_share_a_setting():
    words = (((0, "X"),), ((1, "X"),), ((0, "Z"), (1, "Z")), ((0, "X"), (2, "Y")))
    assert [setting.members for setting in settings_for(words)] == [(0, 1, 3), (2,)]


@pytest.mark.parametrize(
    ("observable", "message"),
    [(qp.S(0), "Hermitian"), ("X", "PennyLane operators"), (qp.X("a"), "whole number")],
)
def test_what_is_no_observable_is_refused(observable, message):
    with pytest.raises(InputError, match=message):
        Readouts.of([observable])
