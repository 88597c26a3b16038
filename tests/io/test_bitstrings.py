import json

import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit_aer import AerSimulator

from pl_qtsne import read_data
from pl_qtsne.errors import InputError, TooLargeError

BITS = [[0, 0, 1, 1], [0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 1, 0]]


@pytest.fixture
def read(tmp_path):
    def features(content, name="shots.txt", **options):
        (tmp_path / name).write_text(content)
        return read_data(tmp_path / name, **options).features.to_numpy().tolist()

    return features


@pytest.mark.parametrize(
    "content",
    [
        "0011\n0011\n1000\n0110\n",
        'shot\r\n"0011"\r\n"0011"\r\n\r\n"1000"\r\n"0110"',
        "00 11\n00 11\n10 00\n01 10\n",
        "0 011\n0 011\n1 000\n0 110\n",
        "0 0 1 1\n0 0 1 1\n1 0 0 0\n0 1 1 0\n",
        ",bits\n0,0011\n1,0011\n2,1000\n3,0110\n",
        "bitstring,count\n0011,2\n1000,1\n0110,1\n",
        "0011 2\n1000 1\n0110 1\n",
    ],
)
def test_bitstrings_keep_their_leading_zeros(read, content):
    assert read(content) == BITS


def test_bitstrings_too_long_for_a_double_are_exact(read):
    rows = [[1] * 400, [0] * 399 + [1]] * 2
    assert read("".join("".join(map(str, row)) + "\n" for row in rows)) == rows


def test_numbers_of_zeros_and_ones_stay_numbers(read):
    assert read("a,b\n10,11\n11,100\n") == [[10, 11], [11, 100]]
    assert read("a\n10\n100\n", holds="table") == [[10], [100]]


def test_counts_are_in_qiskits_bit_order(read):
    circuit = QuantumCircuit(QuantumRegister(4), ClassicalRegister(1), ClassicalRegister(3))
    circuit.x([0, 1, 3])
    circuit.measure(range(4), range(4))
    result = AerSimulator().run(circuit, shots=5).result()
    for counts in result.get_counts(), result.data():
        assert read(json.dumps(counts), "counts.json") == [[1, 1, 0, 1]] * 5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("shots.txt", "11\n11\n1000\n110\n", "differ in length.*leading zeros"),
        ("counts.json", '{"01": 0.25, "10": 0.75}', "whole numbers of shots, but one is 0.25"),
        ("counts.json", '{"01": -3, "10": 5}', "whole numbers of shots"),
        ("counts.json", '{"01": "3"}', "the entry '01'"),
        ("counts.json", '{"up": 3}', "the entry 'up'"),
        ("counts.json", '{"1": 3, "10": 4}', "differ in length"),
        ("counts.json", "[]", "holds no shots"),
        ("counts.json", "{'01': 3}", "is not JSON"),
    ],
)
def test_faulty_samples_are_named(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_too_many_shots_are_refused_before_they_are_laid_out(read):
    with pytest.raises(TooLargeError, match="1,000,000,000,000 shots"):
        read('{"01": 1000000000000}', "counts.json")
