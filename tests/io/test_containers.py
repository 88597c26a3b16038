"""The same rows or states, in the other formats that people keep them in."""

import gzip
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from pl_qtsne import read_data, storage
from pl_qtsne.errors import InputError, TooLargeError

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(9, 3)), columns=list("abc"))
KINDS = ["up", "down", "sideways"] * 3
STATES = RNG.normal(size=(9, 4)) + 1j * RNG.normal(size=(9, 4))
STATES[0] = [0, 1j, 0, -1]
STATES /= np.linalg.norm(STATES, axis=1, keepdims=True)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_hdf5(path, arrays, **attributes):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip").attrs.update(attributes)


TABLES = {
    "a.csv.gz": lambda frame, path: frame.to_csv(path),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "ids.parquet": lambda frame, path: frame.rename(index="s{}".format).to_parquet(path),
    "transposed.tsv": lambda frame, path: frame.T.to_csv(path, sep="\t"),
    "transposed.csv": lambda frame, path: frame.rename(index="s{}".format).T.to_csv(path),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_the_same_in_any_file(name):
    TABLES[name](FRAME.assign(kind=KINDS), name)
    data = read_data(name, label="kind", transpose="transposed" in name)
    pd.testing.assert_frame_equal(data.features, FRAME, check_exact=True)
    assert list(data.labels) == KINDS


def test_a_parquet_column_of_lists_is_spread_out():
    pd.DataFrame({"v": list(FRAME.to_numpy())}).to_parquet("a.parquet")
    np.testing.assert_array_equal(read_data("a.parquet").features, FRAME)


def julia(z):
    return f"{z.real} {'-' if z.imag < 0 else '+'} {abs(z.imag)}im"


COMPLEX = {
    "numpy.txt": lambda path: np.savetxt(path, STATES),
    "numpy.csv": lambda path: np.savetxt(path, STATES, delimiter=","),
    "pandas.csv": lambda path: pd.DataFrame(STATES).to_csv(path),
    "matlab.csv": lambda path: np.savetxt(path, STATES, ",".join(["%.15g%+.15gi"] * 4)),
    "julia.tsv": lambda path: pd.DataFrame(STATES).map(julia).to_csv(path, sep="\t", header=False),
    "a.mat": lambda path: scipy.io.savemat(path, {"psi": STATES}, do_compression=True),
    "struct.mat": lambda path: scipy.io.savemat(path, {"run": {"v": STATES, "g": np.arange(9)}}),
    "a.h5": lambda path: save_hdf5(path, {"run/psi": STATES, "run/energy": np.arange(9)}),
    "v73.mat": lambda path: save_hdf5(
        path,
        {"v": np.ascontiguousarray(STATES.T).view([("real", float), ("imag", float)])},
        MATLAB_class="double",
    ),
    "each.npz": lambda path: np.savez(path, *STATES),
}


@pytest.mark.parametrize("name", COMPLEX)
def test_complex_vectors_are_the_same_in_any_file(name):
    COMPLEX[name](name)
    np.testing.assert_allclose(read_data(name).features.vectors, STATES, atol=1e-14)


@pytest.mark.parametrize("labels", [KINDS, np.array(KINDS, object)], ids=["char", "cell"])
def test_matlabs_last_axis_and_labels(labels):
    matrices = np.einsum("ki,kj->ijk", STATES, STATES.conj())
    scipy.io.savemat("a.mat", {"rho": matrices, "labels": labels})
    data = read_data("a.mat", transpose=True)
    np.testing.assert_allclose(data.features.density_matrices[4], matrices[..., 4], atol=1e-12)
    assert list(data.labels) == KINDS


SPARSE = {
    "a.npz": scipy.sparse.save_npz,
    "a.mtx": scipy.io.mmwrite,
    "a.mat": lambda path, matrix: scipy.io.savemat(path, {"m": matrix}),
    "a.svm": lambda path, matrix: dump_svmlight_file(matrix.toarray(), [0, 1, 1], path),
}


@pytest.mark.parametrize("name", SPARSE)
def test_an_absent_entry_is_zero_unless_it_is_a_distance(name):
    rows = [[0, 2, 0], [0, 0, 3], [0, 3, 0]]
    SPARSE[name](name, scipy.sparse.csr_array(np.array(rows, float)))
    assert read_data(name).features.to_numpy().tolist() == rows
    assert read_data(name, holds="similarities").features.to_numpy().tolist() == rows
    distances = read_data(name, holds="pairwise").features.to_numpy().tolist()
    assert distances == [[0, 2, np.inf], [2, 0, 3], [np.inf, 3, 0]]


ZEROS = np.zeros((3000, 30))
BOMBS = {
    "a.csv.gz": lambda path: Path(path).write_bytes(gzip.compress(b"0,1\n" * 10**5)),
    "a.mat": lambda path: scipy.io.savemat(path, {"x": ZEROS}, do_compression=True),
    "a.h5": lambda path: save_hdf5(path, {"x": ZEROS}),
    "a.parquet": lambda path: pd.DataFrame(ZEROS).to_parquet(path),
    "a.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.coo_array(ZEROS)),
    "a.mtx": lambda path: scipy.io.mmwrite(path, scipy.sparse.coo_array(ZEROS)),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_that_unpacks_past_a_limit_is_refused(name, monkeypatch):
    BOMBS[name](name)
    for limit in "MAX_TABLE_BYTES", "MAX_ARRAY_BYTES", "MAX_CELLS":
        monkeypatch.setattr(storage, limit, 80_000)
    with pytest.raises(TooLargeError, match=r"unpacks to|90,000 cells"):
        read_data(name)


@pytest.mark.parametrize("name", [*BOMBS, "a.svm"])
def test_a_damaged_file_is_named(name):
    Path(name).write_text("this is something else")
    with pytest.raises(InputError, match=f"{name} is damaged"):
        read_data(name)


def test_hdf5_opens_no_other_file():
    Path("other").write_bytes(bytes(96))
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", (4, 3), float, external="other")
    with pytest.raises(InputError, match="in other files"):
        read_data("a.h5")


@pytest.mark.parametrize("names", [list("abc"), [0, 1, 2], [400, 410, "peak"]])
@pytest.mark.parametrize("transpose", [False, True])
def test_parquets_names_are_never_data(names, transpose):
    frame = FRAME.set_axis(list(map(str, names)), axis=1)
    (frame.T if transpose else frame).rename(columns=str).to_parquet("a.parquet")
    FRAME.set_axis(range(3), axis=1).to_parquet("plain.parquet")
    np.testing.assert_array_equal(read_data("plain.parquet", transpose=True).features, FRAME.T)
    data = read_data("a.parquet", transpose=transpose)
    np.testing.assert_array_equal(data.features, FRAME)


def test_numbered_arrays_beside_the_data_are_no_states():
    np.savez("a.npz", data=FRAME, **{f"p{k}": np.ones(8) for k in range(3)})
    np.testing.assert_array_equal(read_data("a.npz").features, FRAME)
    np.savez("b.npz", psi=STATES, rho1=np.ones((9, 2, 2)), rho2=np.ones((9, 2, 2)))
    np.testing.assert_allclose(read_data("b.npz").features.vectors, STATES)


def test_a_table_as_json_is_not_taken_for_counts():
    pd.DataFrame({"a": [3, 1, 4], "b": [1, 5, 9]}).to_json("a.json")
    with pytest.raises(InputError, match="column of a table"):
        read_data("a.json")
