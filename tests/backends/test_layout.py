import math
from itertools import pairwise, permutations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pl_qtsne.backends.compile.chip import Chip, calibration_of
from pl_qtsne.backends.compile.layout import best_chain, checked_layout
from pl_qtsne.backends.fake.backends import local_backend
from pl_qtsne.errors import InputError, TooLargeError


def chip_of(edges, n_qubits, rng, dead=()):
    def error(place):
        return 1.0 if place in dead else rng.uniform(0.001, 0.05)

    calibration = {
        "measure": [[q, error(q)] for q in range(n_qubits)],
        "sx": [[q, rng.uniform(0, 0.002)] for q in range(n_qubits)],
        "cz": [[*edge, error(edge)] for edge in edges],
    }
    return Chip("toy", calibration, 0.25)


def success(chip, path):
    """The chance of no error in the default model's gates, or 0 if this is no working path."""
    couplers = [chip.errors.get(("cz", tuple(sorted(pair))), 1) for pair in pairwise(path)]
    return math.prod((1 - error) ** 6 for error in couplers) * math.prod(
        (1 - chip.errors["measure", (q,)]) * (1 - chip.errors["sx", (q,)]) ** 36 for q in path
    )


@given(seed=st.integers(0, 2**32), n_wires=st.integers(1, 4))
def test_the_chain_is_the_best_of_all(seed, n_wires):
    rng = np.random.default_rng(seed)
    edges = sorted({*pairwise(range(7)), *nx.gnm_random_graph(7, 5, seed).edges})
    chip = chip_of(edges, 7, rng, dead={6, (4, 5)})
    best = max(success(chip, path) for path in permutations(range(7), n_wires))
    assert success(chip, best_chain(chip, n_wires)) == pytest.approx(best)


@pytest.mark.parametrize(("name", "n_wires"), [("fake_torino", 8), ("fake_fez", 40)])
def test_a_real_chips_chain_avoids_what_is_dead(name, n_wires):
    target = local_backend(name).target
    assert any(gate.error == 1 for gate in target["cz"].values())
    chain = best_chain(Chip(name, calibration_of(local_backend(name)), 0.25), n_wires)
    assert len(set(chain)) == n_wires
    assert all(target["cz"][pair].error < 0.05 for pair in pairwise(chain))
    assert all(target["measure"][(qubit,)].error < 0.25 for qubit in chain)


def test_a_chip_with_no_chain_so_long_gives_joined_qubits():
    chip = chip_of([(0, 1), (1, 2), (1, 3), (3, 4), (4, 5)], 6, np.random.default_rng(0), {5})
    assert sorted(best_chain(chip, 5)) == [0, 1, 2, 3, 4]
    with pytest.raises(TooLargeError, match="only 5 that work"):
        best_chain(chip, 6)


def test_a_users_layout_is_checked():
    chip = chip_of(list(pairwise(range(6))), 6, np.random.default_rng(0), {5, (2, 3)})
    assert checked_layout(chip, [2, 0, 1], 2) == [2, 0]
    for qubits, message in [([0], "list 2"), ([4, 5], r"\[5\]"), ([0, 9], "9"), ([2, 3], "join")]:
        with pytest.raises(InputError, match=message):
            checked_layout(chip, qubits, 2)
