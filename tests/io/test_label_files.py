import csv

import numpy as np
import pandas as pd
import pytest

from pl_qtsne import read_data
from pl_qtsne.errors import InputError

WORDS = ["low"] * 5 + ["very high"] * 3 + ["low"] * 2
KINDS = {"words": WORDS, "classes": [0, 0, 1, 2, 1] * 2, "values": list(np.arange(10) / 4)}


def r_table(labels):
    return '"x"\n' + "".join(f'"{k}" "{label}"\n' for k, label in enumerate(labels, 1))


WRITERS = {
    "pandas": lambda s: s.to_csv(),
    "no name": lambda s: s.rename(None).to_csv(),
    "no name or index": lambda s: s.rename(None).to_csv(index=False),
    "no index": lambda s: s.to_csv(index=False),
    "no header": lambda s: s.to_csv(header=False),
    "bare": lambda s: s.to_csv(header=False, index=False),
    "tabs": lambda s: s.to_csv(sep="\t"),
    "European": lambda s: s.to_csv(sep=";", decimal=","),
    "European without index": lambda s: s.to_csv(sep=";", decimal=",", index=False),
    "filtered": lambda s: s.set_axis(np.arange(10) ** 2).to_csv(),
    "saved twice": lambda s: s.reset_index().to_csv(),
    "named ids": lambda s: s.set_axis([f"s{k}" for k in range(10)]).to_csv(index_label="state"),
    "write.csv": lambda s: s.set_axis(range(1, 11)).to_csv(quoting=csv.QUOTE_ALL),
    "write.table": r_table,
    "title and footnote": lambda s: f"Our phases\n\n{s.to_csv()}\nMade by hand\n",
    "one column with notes": lambda s: f"Our phases\n\n{s.to_csv(index=False)}\nMade by hand\n",
    "one line": lambda s: ",".join(map(str, s)),
}


@pytest.fixture
def read(tmp_path):
    np.save(tmp_path / "states.npy", np.tile([0.6, 0.8j], (10, 1)))

    def labels(text):
        (tmp_path / "labels.csv").write_text(text)
        return read_data(tmp_path / "states.npy", label=str(tmp_path / "labels.csv")).labels

    return labels


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("writer", WRITERS)
def test_a_label_file_as_people_save_it_gives_its_labels(read, writer, kind):
    assert list(read(WRITERS[writer](pd.Series(KINDS[kind], name="kind")))) == KINDS[kind]


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("row", [0, 4, 9])
def test_a_missing_label_keeps_its_place(read, index, row):
    given = pd.Series(WORDS, name="kind").mask(np.arange(10) == row)
    labels = read(given.to_csv(index=index))
    assert list(labels.fillna("")) == list(given.fillna("")) and labels.name == "kind"


@pytest.mark.parametrize("form", ["run {}", "{} mM", "{}"])
def test_labels_that_count_are_no_row_numbers(read, form):
    given = [form.format(k) for k in range(10)]
    labels = read("\n".join(given))
    assert list(labels) == (list(range(10)) if form == "{}" else given)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (pd.Series(WORDS[:9]).to_csv(), "each of the 10"),
        (pd.Series([*WORDS, "low"]).to_csv(header=False), "each of the 10"),
        (pd.Series(range(9), name="field").to_csv(index=False), "each of the 10"),
        ("\n".join([*WORDS, "low"]), "each of the 10"),
        (pd.Series(WORDS).sort_values().to_csv(), "out of order"),
        (pd.DataFrame(KINDS).to_csv(), "3 columns that could be the labels"),
        ("field\n" + "".join(f"{k},{k % 3}5\n" for k in range(10)), "decimal comma"),
        (",,\n,,\n", "each of the 10"),
    ],
)
def test_labels_in_doubt_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_file_names_are_found_beside_row_numbers(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.qasm").write_text("OPENQASM 2.0; qreg q[1];")
    frame = pd.DataFrame({"file": ["c.qasm", "a.qasm", "b.qasm"], "kind": ["z", "x", "y"]})
    frame.to_csv(tmp_path / "labels.csv")
    assert list(read_data(tmp_path, label=str(tmp_path / "labels.csv")).labels) == ["x", "y", "z"]


POINTS = np.random.default_rng(0).normal(size=(10, 3)).round(3)
IDS = {"text": [f"P{k:02}" for k in range(10)], "numbers": list(range(101, 111))}
IDS["counting"] = list(range(1, 11))


def labelled(tmp_path, table, labels):
    (tmp_path / "table.csv").write_text(table)
    (tmp_path / "labels.csv").write_text(labels)
    return read_data(tmp_path / "table.csv", label=str(tmp_path / "labels.csv"))


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("shuffled", ["table", "labels", "both", "fewer rows"])
@pytest.mark.parametrize("is_matrix", [False, True])
def test_labels_are_joined_by_id(tmp_path, ids, shuffled, is_matrix):
    index = pd.Index(IDS[ids], name="id")
    table = pd.DataFrame(POINTS, index, list("abc"))
    labels = pd.Series(WORDS, index, name="kind")
    if shuffled != "labels":
        table = table.sample(7 if shuffled == "fewer rows" else 10, random_state=1)
    if is_matrix:
        table = (table @ table.T).round(6)
    written = labels if shuffled == "table" else labels.sample(10, random_state=2)
    data = labelled(tmp_path, table.to_csv(), written.to_csv())
    assert list(data.labels) == list(labels[table.index]) and data.labels.name == "kind"


@pytest.mark.parametrize(
    ("own", "theirs", "message"),
    [
        (IDS["text"], [*IDS["text"][1:], "P77"], "no label for the id 'P00'"),
        (IDS["text"][:9] * 1, [*IDS["text"][:7], "P00", *IDS["text"][7:9]], "several labels"),
        (list(range(10))[::-1], list(range(10)), "could go by them or by their lines"),
    ],
)
def test_ids_that_do_not_settle_the_labels_are_refused(tmp_path, own, theirs, message):
    table = pd.DataFrame(POINTS[: len(own)], own, list("abc"))
    with pytest.raises(InputError, match=message):
        labelled(tmp_path, table.to_csv(), pd.Series(WORDS, theirs).to_csv())


@pytest.mark.parametrize(
    "text",
    [
        pd.Series(WORDS[:9]).to_csv(index=False),
        pd.Series(WORDS[:9], IDS["text"][:9], name="label").to_csv(index_label="name"),
        pd.Series([*WORDS, "low"], [*IDS["text"], "P10"]).to_csv(header=False),
        "\n".join(map(str, np.arange(1, 12) / 4)),
    ],
)
def test_labels_that_are_off_by_one_are_refused(read, text):
    with pytest.raises(InputError, match="each of the 10"):
        read(text)


@pytest.mark.parametrize(("count", "guess"), [(10, "is a label"), (11, "is pandas' header")])
def test_a_first_zero_that_may_be_a_header_is_called_a_guess(tmp_path, count, guess):
    lines = "".join(f"{k % 3}\n" for k in range(count))
    data = labelled(tmp_path, pd.DataFrame(POINTS).add_prefix("x").to_csv(), lines)
    assert f"a guess: their number fits if the first 0 {guess}" in data.notes[-1]


@pytest.mark.parametrize(
    "classes", [["1.1", "1.10"], ["#ff0000", "#00ff00"], ["#abc", "#def"], ["#tag", "none"]]
)
def test_labels_keep_their_spelling(read, classes):
    assert list(read("\n".join(classes * 5))) == classes * 5
