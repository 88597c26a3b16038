"""Text files that are no plain tables: matrices, state vectors and other formats."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from sklearn.datasets import dump_svmlight_file
from typer.testing import CliRunner

from pl_qtsne import read_data, seriate
from pl_qtsne.cli.app import app
from pl_qtsne.errors import InputError

RNG = np.random.default_rng(0)
HOPS = abs(np.subtract.outer(range(12), range(12)))
NAMES = ["id", "no", "date", "total", *"abcdefg", "mean"]
VECTORS = RNG.normal(size=(30, 8))
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)
WRITERS = {
    "bare": lambda f: f.to_csv(header=False, index=False, sep=" "),
    "pandas": lambda f: f.to_csv(),
    "header": lambda f: f.to_csv(index=False),
    "index": lambda f: f.to_csv(header=False),
    "named index": lambda f: f.to_csv(index_label="site"),
    "write.csv": lambda f: f.add_prefix("V").to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "write.table": lambda f: f.add_prefix("V").to_csv(sep=" ", index_label=False),
    "names": lambda f: f.set_axis(NAMES).set_axis(NAMES, axis=1).to_csv(sep=";", decimal=","),
    "names above": lambda f: f.set_axis(NAMES, axis=1).to_csv(index=False),
    "names beside": lambda f: f.set_axis(NAMES).to_csv(header=False),
    "other column order": lambda f: f.iloc[:, ::-1].to_csv(),
    "names last": lambda f: (
        f.set_axis(NAMES, axis=1)
        .assign(**{"": NAMES})
        .iloc[:, [1, 0, *range(2, 13)]]
        .to_csv(index=False)
    ),
    "title and footnote": lambda f: f"Our sites\n\n{f.to_csv()}\nBy hand, in 2020\n",
    "empty diagonal": lambda f: f.mask(np.eye(12, dtype=bool)).to_csv(header=False, index=False),
}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, **options):
    Path("data.txt").write_text(text)
    return read_data("data.txt", **options)


def run(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("holds", [None, "pairwise"])
@pytest.mark.parametrize("matrix", [HOPS, np.sqrt(HOPS)], ids=["whole", "fractions"])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_matrix_keeps_every_row_and_column(writer, matrix, holds):
    data = read(WRITERS[writer](pd.DataFrame(matrix)), holds=holds)
    np.testing.assert_array_equal(data.features, matrix)


def test_a_matrix_takes_labels_from_a_column_or_a_file():
    labels = pd.Series([0, 1] * 6, name="kind")
    labels.to_csv("labels.csv")
    for frame, label in [(pd.DataFrame(HOPS).assign(kind=labels), "kind"), (HOPS, "labels.csv")]:
        data = read(pd.DataFrame(frame).to_csv(), label=label, holds="pairwise")
        np.testing.assert_array_equal(data.features, HOPS)
        assert list(data.labels) == list(labels)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WRITERS["bare"](pd.DataFrame(HOPS[:9])), "must be square"),
        (WRITERS["bare"](pd.DataFrame(HOPS[:, :11])), "must be square"),
        (WRITERS["bare"](pd.DataFrame(2 * HOPS[1:])), "must be square"),
        ("".join(" ".join(map(str, HOPS[k, : k + 1])) + "\n" for k in range(12)), "both of its"),
        (pd.DataFrame(HOPS).mask(HOPS == 11).to_csv(), "row 1 has '' in the column '11'"),
    ],
)
def test_a_matrix_that_is_not_whole_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text, holds="pairwise", separator=None if "," in text else " ")


def test_new_distances_that_equal_a_models_names_are_asked_about():
    text, like = WRITERS["bare"](pd.DataFrame(HOPS[:5])), list(map(str, range(12)))
    with pytest.raises(InputError, match="--header or --no-header"):
        read(text, holds="pairwise", like=like)
    data = read(text, holds="pairwise", like=like, header=False)
    np.testing.assert_array_equal(data.features, HOPS[:5])


@pytest.mark.slow
def test_the_commands_read_distances_and_similarities_whole():
    noisy = HOPS.copy()
    noisy[3, 4] += 1
    np.savetxt("hops.txt", noisy, fmt="%d")
    run("embed hops.txt --metric precomputed --steps 1 --perplexity 3 --out out")
    np.savetxt("new.txt", noisy[1:9], fmt="%d")
    run("transform out new.txt --out new")
    np.testing.assert_allclose(
        pd.read_csv("new/embedding.csv")[["x", "y"]],
        pd.read_csv("out/embedding.csv")[["x", "y"]][1:9],
        atol=1e-6,
    )
    pd.DataFrame(12 - HOPS).to_csv("near.csv", index=False)
    assert f"Order: {', '.join(map(str, range(12)))}" in run("seriate near.csv --similarity")


def test_rounding_in_a_similarity_is_zero():
    clean = np.array([[0, 0.4, 0], [0.4, 0, 0.3], [0, 0.3, 0]])
    noise = np.array([[-1, 0, -2], [0, 0, 0], [-3, 0, 0]]) * 1e-16
    for given in clean + noise, clean + noise + 1j * noise, clean + 1e8 * noise:
        np.testing.assert_array_equal(seriate(similarity=given).similarity, clean)
    assert not seriate(similarity=RNG.normal(size=(6, 6)) * 1e-16).supported
    with pytest.raises(InputError, match="non-negative"):
        seriate(similarity=clean + 1e11 * noise)


@pytest.mark.parametrize("writer", ["bare", "pandas", "header", "write.csv"])
def test_real_state_vectors_in_text_are_states(writer):
    text = WRITERS[writer](pd.DataFrame(VECTORS))
    np.testing.assert_allclose(read(text).features.vectors, VECTORS)
    np.testing.assert_allclose(read(text, holds="table").features, VECTORS)


def test_named_or_unnormalised_columns_stay_a_table():
    named = pd.DataFrame(VECTORS, columns=list("abcdefgh")).assign(kind=["x", "y"] * 15).to_csv()
    assert read(named).features.shape == (30, 8)
    data = read(named, holds="vectors", label="kind")
    assert data.features.n_qubits == 3 and list(data.labels) == ["x", "y"] * 15
    assert read("0 0 1 0\n1 0 0 0\n" * 5).features.shape == (10, 4)
    assert read(pd.DataFrame(1.1 * VECTORS).to_csv()).features.shape == (30, 8)


def text_file(text):
    return lambda path: Path(path).write_text(text)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("Matrix Market", lambda path: scipy.io.mmwrite(path, scipy.sparse.coo_array(HOPS))),
        ("Matrix Market", lambda path: scipy.io.mmwrite(path, VECTORS)),
        ("LIBSVM", lambda path: dump_svmlight_file(VECTORS, HOPS.ravel()[:30], path)),
        ("LIBSVM", text_file("# by hand\n" + "+1 3:1\n-1 1:0.5 7:2e-3\n" * 5)),
        ("ARFF", text_file("% c\n@RELATION r\n@ATTRIBUTE a REAL\n@DATA\n" + "1,2\n3,5\n" * 9)),
        ("shadows", text_file("bases,bits,count\n" + "XZY,011,7\nZZX,100,12\n" * 9)),
        ("shadows", text_file("b0,b1,s0,s1\n" + "X,Y,0,1\nZ,Z,1,1\n" * 9)),
        ("JSON", text_file('{"a": 1, "b": 2, "c": 3}\n' * 9)),
        ("JSON", text_file("[1, 5, 2, 7]\n[2, 3, 9, 1]\n" * 9)),
        ("OpenQASM", text_file("OPENQASM 2.0;\nqreg q[1];\nU(1,2,3) q;\n")),
    ],
)
def test_another_format_is_named(name, write):
    write("data.mtx")
    Path("data.mtx").rename("data.txt")
    with pytest.raises(InputError, match=name):
        read_data("data.txt")


@pytest.mark.parametrize("row", ["X,1,0", "XY,1.5,0", "12:30,1,0", "12:30 1 0", "[a],1,0"])
def test_a_table_that_resembles_another_format_is_read(row):
    assert read(f"{row}\n" * 6).features.shape == (6, 2)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize("n_rows", [3, 60, 600])
@pytest.mark.parametrize("word", ["é", "Größe", "µ°", "€", "ÀÉÎ"])
def test_a_table_of_short_words_is_text(encoding, n_rows, word):
    labels = [word + "abc"[k % 3] for k in range(n_rows)]
    rows = [f"{k / 7:.2f};{k * k / 9:.2f};{label}\r\n" for k, label in enumerate(labels)]
    Path("a.csv").write_bytes(
        ("Saeure;b;Art\r\n" + "".join(rows)).replace(".", ",").encode(encoding)
    )
    data = read_data("a.csv", label="art")
    assert list(data.features) == ["Saeure", "b"] and list(data.labels) == labels


@pytest.mark.parametrize("name", ["table.csv", pytest.param("table.xlsx", marks=pytest.mark.slow)])
def test_the_report_gives_line_numbers_and_quotes_no_skipped_text(name):
    values = RNG.normal(size=(12, 3)).round(2).tolist()
    top = [["Secret title"], [], ["a", "b", "c"], ["Secret mm", "Secret mm", "Secret g"]]
    rows = [*top, *values, [], ["Secret footnote"], ["Secret source"]]
    frame = pd.DataFrame([dict(enumerate(row)) for row in rows])
    frame.to_csv("table.csv", header=False, index=False)
    frame.to_excel("table.xlsx", sheet_name="Secret sheet", header=False, index=False)
    run(f"embed {name} --steps 1 --perplexity 3 --out out")
    page = Path("out/report.html").read_text()
    assert "Secret " not in page
    for note in "line 1, above", "line 4, under", "lines 18 to 19, below":
        assert f"Skipped {note}" in page
