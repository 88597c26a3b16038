import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.files import cells
from pl_qtsne.files.numbers import parse_numbers
from pl_qtsne.files.selection import select
from pl_qtsne.files.tables import read_table

CLEAN = """kind,length,mass,site
Adélie,39.1,3750,north
Adélie,NA,NA,north
Gentoo,46.25,5200,south
Gentoo,-0.5,4800,south
Chinstrap,50,3500,east
Chinstrap,51.3,3650,east
"""
VALUES = [[39.1, 3750], [46.25, 5200], [-0.5, 4800], [50, 3500], [51.3, 3650]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
LINES = CLEAN.splitlines(keepends=True)

VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "thousands": EUROPEAN.replace("3750", "3.750").replace("5200", "5 200"),
    "quoted thousands": CLEAN.replace("3750", '"3,750"'),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "title": "Survey of 2020, all sites\n\n" + CLEAN,
    "padded title": "Survey;;;\nYear;2020;;\n;;;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("south\n", "south\n\n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "letter case": CLEAN.replace("kind", " KIND").replace("NA", "n/a"),
    "empty cells": CLEAN.replace("NA", ""),
    "true minus": CLEAN.replace("-", "−"),
    "separator in a quoted cell": CLEAN.replace("east", '"east, far; out"'),
    "pandas index": "".join(f"{k - 1 if k else ''},{line}" for k, line in enumerate(LINES)),
    "ids": "".join(f"{k * 7 if k else 'Sample_ID'},{line}" for k, line in enumerate(LINES)),
}


@pytest.fixture
def read(tmp_path):
    def chosen(content, label=None, columns=(), exclude=(), **reading):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return select(read_table(path, **reading), label, columns, exclude)

    return chosen


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_gives_the_clean_table(read, variant):
    data = read(VARIANTS[variant], "kind")
    assert data.features.to_dict("split", index=False) == {
        "columns": ["length", "mass"],
        "data": VALUES,
    }
    assert list(data.complete) == [True, False, True, True, True, True]
    assert list(data.labels) == ["Adélie"] * 2 + ["Gentoo"] * 2 + ["Chinstrap"] * 2


@pytest.mark.parametrize("title", ["", "Survey\n"])
@pytest.mark.parametrize("separator", [",", ";", " "])
def test_a_file_without_a_header_keeps_its_first_row(read, title, separator):
    body = "".join(f"{length}{separator}{mass}{separator}0.5\n" for length, mass in VALUES)
    body = body.replace(".", ",") if separator == ";" else body
    assert read(title + body).features.to_numpy()[:, :2].tolist() == VALUES


@pytest.mark.parametrize("header", ["400,410,420", "id,2019,2020"])
def test_a_header_of_numbers_is_asked_about(read, header):
    content = f"{header}\n" + "0.1,0.5,0.2\n0.3,0.1,0.9\n" * 3
    with pytest.raises(InputError, match="--header or --no-header"):
        read(content)
    assert len(read(content, header=True).features) == 6


def test_a_row_that_counts_from_zero_is_a_header_only_if_it_cannot_be_data(read):
    assert list(read("0,1,2\n" + "0.5,3,1\n0.7,2,2\n" * 3).features) == ["0", "1", "2"]
    with pytest.raises(InputError, match="--header or --no-header"):
        read("0,1,2\n" + "1,1,0\n2,0,2\n" * 3)


def test_columns_and_exclude_choose_the_features(read):
    assert list(read(CLEAN, columns=["MASS,length"]).features) == ["mass", "length"]
    assert list(read(CLEAN, columns=["mass", "length"], exclude=["mass"]).features) == ["length"]
    assert list(read(CLEAN, label="mass").features) == ["length"]


def test_an_ambiguous_comma_is_asked_about(read):
    content = "a;b\n1,250;3\n2,500;7\n3,125;1\n"
    with pytest.raises(InputError, match=r"1,250 could have.*--decimal"):
        read(content)
    assert list(read(content, decimal=",").features["a"]) == [1.25, 2.5, 3.125]
    assert list(read(content, decimal=".").features["a"]) == [1250, 2500, 3125]


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=5), st.sampled_from(".,"))
def test_every_double_is_read_exactly(values, mark):
    written = np.array([repr(value).replace(".", mark) for value in [0.5, *values]], dtype=object)
    assert list(parse_numbers(written, None)[1:]) == values


@pytest.mark.parametrize(
    ("content", "keywords", "message"),
    [
        (CLEAN.replace("5200", "52OO"), {}, "'mass' holds '52OO' in data row 3"),
        (CLEAN.replace("5200", "inf"), {}, "'mass' holds 'inf' in data row 3"),
        (CLEAN.replace("46.25", "46,25"), {}, "Data row 3 has more cells"),
        (CLEAN.replace("Gentoo", '"Gentoo', 1), {}, "stray quotation mark in row 4"),
        (CLEAN.replace("mass", "length"), {}, "Several columns are named 'length'"),
        (CLEAN, {"label": "species"}, "no column is named 'species'. It has 'kind'"),
        (CLEAN, {"columns": ["site"]}, "'site' holds 'north'"),
        (CLEAN, {"exclude": ["length,mass"]}, "No numeric column"),
        ("a,b\n1.5,\n,2.5\n", {}, "No row has a value in every column"),
        (LINES[0], {}, "no row of numbers"),
        (",,\n,,\n", {}, "no row of numbers"),
        ("\n \n", {}, "is empty"),
        (b"PK\x03\x04\x00\x00\x81\x8d" * 9, {}, "not a text table"),
    ],
)
def test_what_cannot_be_read_is_named(read, content, keywords, message):
    with pytest.raises(InputError, match=message):
        read(content, **keywords)


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_CELLS"])
def test_a_table_past_a_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(cells, limit, 20)
    with pytest.raises(TooLargeError, match="the limit for a text file"):
        read(CLEAN)
