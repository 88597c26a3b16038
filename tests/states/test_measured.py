from functools import reduce

import numpy as np
import pytest
from scipy.stats import unitary_group

from pl_qtsne import States, seriate
from pl_qtsne.errors import InputError, TooLargeError

Z0, Z1, X0 = ((0, "Z"),), ((1, "Z"),), ((0, "X"),)
BITS = np.zeros((2, 5, 3), dtype=int)
EYES = np.broadcast_to(np.eye(2), (2, 5, 3, 2, 2))


def rotated_bits(vector, unitaries, shots, rng):
    n = unitaries.shape[1]
    chances = [np.abs(reduce(np.kron, layer) @ vector) ** 2 for layer in unitaries]
    outcomes = np.array([rng.choice(2**n, shots, p=p) for p in chances])
    return outcomes[..., None] >> np.arange(n)[::-1] & 1


def test_counts_are_read_in_qiskits_order_with_unequal_shots():
    samples = States.from_samples([{"0 1": 3, "0 0": 1}, np.array([[0, 1]] * 7)])
    found = samples.expectations([Z0, Z1, Z0 + Z1])
    np.testing.assert_array_equal(found.means, [[-0.5, 1, -0.5], [1, -1, -1]])
    np.testing.assert_array_equal(found.shots, [[4] * 3, [7] * 3])
    np.testing.assert_array_equal(samples.correlators()[1], found)
    assert samples[0].n_shots == 4
    with pytest.raises(InputError, match="State 0 has no shots in a basis that measures X0"):
        samples.expectations([X0])


def test_shadows_with_unequal_shots_give_what_each_gives_alone():
    rng = np.random.default_rng(0)
    bits, recipes = ([rng.integers(k, size=(s, 3)) for s in (300, 700)] for k in (2, 3))
    both = States.from_shadows(bits, recipes)
    for k in range(2):
        alone = States.from_shadows([bits[k]], [recipes[k]])
        for read in (lambda s: s.local_expectations(), lambda s: s.all_estimates([2, 0])):
            np.testing.assert_array_equal(np.array(read(both))[:, k], np.array(read(alone))[:, 0])


def test_fixed_bases_give_only_the_words_that_they_measure():
    recipes = np.repeat([[0, 0], [2, 2]], 200, axis=0)
    shadows = States.from_shadows(np.ones((3, 400, 2)), recipes)
    words, found = shadows.correlators()
    assert ["".join(p for _, p in word) for word in words] == ["X", "Z", "X", "Z", "XX", "ZZ"]
    np.testing.assert_array_equal(found.means[0], [-1, -1, -1, -1, 1, 1])


@pytest.mark.parametrize("kind", ["haar", "tilted", "clifford"])
def test_general_rotations_estimate_the_state(kind, random_vectors):
    rng, vector = np.random.default_rng(1), random_vectors(1, 3)[0]
    turns = unitary_group.rvs(2, 3 * 120, random_state=rng)
    if kind == "tilted":  # four axes, for which the inverse channel would be wrong
        turns = turns[rng.integers(4, size=len(turns))]
    if kind == "clifford":
        six = np.array([[[1, 1], [1, -1]], [[1, 1j], [1j, 1]], np.eye(2) * 2**0.5]) / 2**0.5
        turns = np.vstack([six, six[:, ::-1]])[rng.integers(6, size=len(turns))]
    turns = turns.reshape(120, 3, 2, 2)
    shadows = States.from_shadows([rotated_bits(vector, turns, 400, rng)], unitaries=[turns])
    found, exact = shadows.local_expectations(), States.from_vectors([vector]).local_expectations()
    scores = (found.means - exact.means) * np.sqrt(found.shots)
    assert np.median(found.shots) > 1000
    assert 0.5 < scores.std() < 1.4


@pytest.mark.parametrize("fixed_bases", [False, True])
def test_seriation_finds_the_chain_in_shots(fixed_bases):
    rng = np.random.default_rng(0)
    shuffle = rng.permutation(8)
    bits = [(rng.random((s, 8)) < 0.2).cumsum(axis=1)[:, shuffle] % 2 for s in (600, 900)]
    recipes = [np.broadcast_to(np.arange(len(b))[:, None] % 3, b.shape) for b in bits]
    states = States.from_shadows(bits, recipes) if fixed_bases else States.from_samples(bits)
    assert (np.abs(np.diff(shuffle[seriate(states).order])) == 1).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: States.from_samples([{"01": 1}, {"011": 1}]), "State 1 has 3 qubits"),
        (lambda: States.from_samples([{"01": 1, "1": 2}]), "State 0 has bitstrings of 1 and of 2"),
        (lambda: States.from_samples([{"0": 1}, {"1": 0.5}]), "State 1 has the count 0.5"),
        (lambda: States.from_samples([{3: 1}]), "State 0 has the key 3"),
        (lambda: States.from_samples([{"0": 1}, {}]), "State 1 has no shots"),
        (lambda: States.from_samples({"0": 1}), r"\[counts\]"),
        (lambda: States.from_samples(BITS[0]), r"\(states, shots, qubits\)"),
        (lambda: States.from_samples(BITS - 1), "State 0 has -1 among"),
        (lambda: States.from_shadows(BITS), "exactly one"),
        (lambda: States.from_shadows(BITS, [BITS[0], BITS[1, :2]]), "State 1 has bits of shape"),
        (lambda: States.from_shadows(BITS[:, :, None], unitaries=2 * EYES), "not unitary"),
        (lambda: States.from_shadows(BITS[:, :, None], unitaries=EYES[:, :4]), "State 0 has unit"),
    ],
)
def test_bad_shots_are_refused_by_number(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_too_many_counts_are_refused_before_they_are_expanded():
    with pytest.raises(TooLargeError, match="Holding the shots"):
        States.from_samples([{"01": 10**15}])
