"""Several labels for each point, and the names by which the report finds a point in its file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pl_qtsne import read_data
from pl_qtsne.errors import InputError
from pl_qtsne.io.embedding_csv import write_embedding

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 2)).round(3), columns=["a", "b"])
GRID = pd.DataFrame({"h1": [0.1, 0.2, 0.3] * 2, "h2": [1.5] * 3 + [2.5] * 3})
IDS = list("pqrstu")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.join(GRID).assign(id=IDS).to_csv("all.csv", index=False)
    ROWS.assign(id=IDS).to_csv("rows.csv", index=False)
    GRID.to_csv("grid.csv")
    GRID.assign(id=IDS, note="x")[::-1].to_csv("by id.csv", index=False)
    GRID["h2"].to_csv("h2.csv", index=False)
    np.savez("all.npz", rows=ROWS, **GRID, h=GRID, ids=IDS)
    Path("each").mkdir()
    for k in range(6):
        np.savez(f"each/s{k}.npz", states=np.eye(8, dtype=complex)[k], **GRID.iloc[k])


@pytest.mark.parametrize(
    ("source", "label"),
    [
        ("all.csv", "h1,H2"),
        ("all.csv", ["h1", "h2.csv"]),
        ("all.npz", ["h1", "h2"]),
        ("all.npz", "h1,h2"),
        ("all.npz", "h"),
        ("rows.csv", "grid.csv:h1,h2"),
        ("rows.csv", ["by id.csv:h1", "all.npz:h2"]),
        ("each", "h1,h2"),
        ("each", "grid.csv:h1,h2"),
    ],
)
def test_two_parameters_are_read_from_wherever_they_are(source, label):
    options = {"all.npz": {"array": "rows"}, "all.csv": {"exclude": "h2"}}.get(source, {})
    data = read_data(source, label=label, **options)
    np.testing.assert_array_equal(data.labels, GRID)
    assert [name.replace("_", "") for name in data.label_text] == ["h1", "h2"]
    if source != "each":
        np.testing.assert_array_equal(data.features, ROWS)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("grid.csv", "pass --label grid.csv:NAME,NAME"),
        ("grid.csv:h3", "one column named 'h3'"),
        (["grid.csv:h2", "h2.csv"], "Several labels are named 'h2'"),
    ],
)
def test_unclear_labels_are_refused(label, message):
    with pytest.raises(InputError, match=message):
        read_data("rows.csv", label=label)


def test_points_are_named_by_their_place_in_the_file():
    def names(*arguments, **options):
        return read_data(*arguments, **options).point_names.to_dict("list")

    Path("odd.csv").write_text('Title\n\nid,a,b\n"p\nP",1.5,2\nq,,3\n\nr,2.5,4\nid,a,b\ns,3.5,1\n')
    assert names("odd.csv") == {"line": [4, 8, 10], "id": ["p\nP", "r", "s"]}
    assert names("odd.csv", exclude="id") == {"line": [4, 8, 10]}
    ROWS.T.to_csv("wide.csv", header=False)
    assert names("wide.csv", transpose=True) == {"column": [2, 3, 4, 5, 6, 7]}
    ROWS.to_excel("rows.xlsx", startrow=2, index=False)
    assert names("rows.xlsx") == {"row": [4, 5, 6, 7, 8, 9]}
    Path("counts.txt").write_text("0011 2\n0101 1\n")
    assert names("counts.txt") == {"line": [1, 1, 2]}
    assert names("all.npz", array="rows") == {"index": [0, 1, 2, 3, 4, 5], "id": IDS}
    assert names("each", label="h1") == {"file": [f"s{k}.npz" for k in range(6)]}


def test_the_novelty_is_the_last_column_whatever_the_labels_are_called():
    labels = pd.DataFrame({"a;=1": ["=2", "b"], "novelty": ["old", "new"]})
    write_embedding("out.csv", np.array([[1.0]]), np.array([False, True]), labels, np.array([0.5]))
    assert Path("out.csv").read_text().splitlines() == [
        '"x","a;=1","novelty_label","novelty"',
        '"","\'=2","old",""',
        '1.0,"b","new",0.5',
    ]
