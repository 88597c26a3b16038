import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pl_qtsne import read_data, storage
from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.io.strings import parse_numbers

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


def with_column(name, values):
    return "".join(f"{cell},{line}" for cell, line in zip([name, *values], LINES, strict=True))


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
    "R's row names": LINES[0] + "".join(f'"{k}",{line}' for k, line in enumerate(LINES[1:], 1)),
    "ids in camel case": with_column("BirdID", [9, 4, 70, 12, 8, 33]),
    "zero-padded codes": with_column("tag", ["009", "004", "070", "112", "008", "033"]),
    "ids that Python reads as numbers": with_column("nest", [f"{k}_1" for k in range(6)]),
    "dates": with_column("seen", [f"0{k}.11.2007" for k in range(1, 7)]),
    "dates as digits": with_column("seen", [20071130, 20080102] * 3),
    "dates as Excel's days": with_column("Date Egg", [39400.5, 39417.25] * 3),
    "Excel's separator line": "sep=;\n" + EUROPEAN,
    "comments": "# made by hand, in 2020\n#\n# " + CLEAN,
    "a long title over spaces": "Birds seen in 2020 at all sites\n" + CLEAN.replace(",", " "),
    "details with numbers": "Rows,6\nYear,2020,final\n" + CLEAN,
    "a row of groups": "bird,size,size,place\n" + CLEAN,
    "a row of units": LINES[0] + ",mm,g,\n" + "".join(LINES[1:]),
    "a repeated header": "".join([*LINES[:4], LINES[0], *LINES[4:]]),
    "a total and a mean": CLEAN + "Total,186.15,20900,\nMean:,37.23,4180,\n",
    "a footnote": CLEAN + "\nSource: our own survey\n",
    "Fortran's exponents": CLEAN.replace("46.25", "0.4625D+02"),
    "accents as macOS stores them": CLEAN.replace("é", "e\u0301", 1),
    "ids": "".join(f"{k * 7 if k else 'Sample_ID'},{line}" for k, line in enumerate(LINES)),
}


@pytest.fixture
def read(tmp_path):
    def chosen(content, label=None, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_data(path, label=label, **options)

    return chosen


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_gives_the_clean_table(read, variant):
    data = read(VARIANTS[variant], "kind")
    assert data.features.to_dict("split", index=False) == {
        "columns": ["length", "mass"],
        "data": VALUES,
    }
    assert list(data.complete) == [True, False, True, True, True, True]
    assert list(data.label_text) == ["Adélie"] * 2 + ["Gentoo"] * 2 + ["Chinstrap"] * 2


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
    assert list(read("1,2,3\n" + "0.5,3,1\n0.7,2,4\n" * 3).features) == ["1", "2", "3"]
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
        ("a,b\n" + "3.5 mm,1\n4 mm,7\n" * 3, {}, "unit or another decimal mark, such as '3.5 mm'"),
        ("a;b;c\n" + "3.5;1,5;2,5\n4.25;7,5;1,25\n" * 3, {}, "another decimal mark, such as '3.5'"),
        ("a b c\n" + "3,5 1,5 2,5\n4,25 7,5 1,25\n" * 3, {}, "--separator"),
        ("a,b\n1.5,2\n2.5,3\n" + "low,7\n" * 4, {}, "'a' holds 'low' in data row 3"),
        ("1.5,2\n" * 20 + "1,5,2\n", {}, "row 21 has more cells than the others"),
        ("kind,7,3\n" + "a,1.5,2\nb,9.5,4\n" * 6, {}, "--header or --no-header"),
        ("a;b\n950;3\n1.250;7\n", {}, "1.250 could have a decimal point or a thousands"),
        (CLEAN, {"sheet": "one"}, "--sheet is for Excel"),
        (CLEAN, {"skip_rows": 9}, "empty below --skip-rows"),
        (LINES[0], {}, "no row of numbers"),
        (",,\n,,\n", {}, "no row of numbers"),
        ("\n \n", {}, "is empty"),
        (b"PK\x03\x04\x00\x00\x81\x8d" * 9, {}, "not a text table"),
    ],
)
def test_what_cannot_be_read_is_named(read, content, keywords, message):
    with pytest.raises(InputError, match=message):
        read(content, **keywords)


@pytest.mark.parametrize("limit", ["MAX_TABLE_BYTES", "MAX_CELLS", "MAX_ROWS"])
def test_a_table_past_a_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(storage, limit, 5)
    with pytest.raises(TooLargeError, match=r"the limit for a (text )?file"):
        read(CLEAN)


@pytest.mark.parametrize(
    "numbers",
    [
        np.arange(1001, 1061),
        np.random.default_rng(0).permutation(60),
        np.sort(np.random.default_rng(0).choice(80, 60, replace=False)),
        np.r_[1:36, 1:26],
        np.arange(60) * 3,
    ],
    ids=["offset", "shuffled", "filtered", "stacked", "every third"],
)
def test_row_numbers_are_no_feature_even_without_a_name(read, numbers):
    weights = np.random.default_rng(1).integers(2000, 6000, 60)
    data = read("".join(f"{n},{w},{w / 8}\n" for n, w in zip(numbers, weights, strict=True)))
    assert data.features.to_numpy().tolist() == [[w, w / 8] for w in weights]


def test_whole_numbers_that_never_repeat_are_pointed_out(read):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 2))).assign(tag=rng.choice(10**6, 120, False))
    assert "may be ids: 'tag'" in read(frame.to_csv(index=False)).notes[-1]


def test_a_last_row_named_max_is_skipped_only_if_it_holds_the_maxima(read):
    assert len(read(CLEAN + "Max,51.3,5200,\n").features) == 5
    assert len(read(CLEAN + "Max,40.5,5200,\n").features) == 6


def test_a_row_of_sums_is_skipped_without_a_name(read):
    rows = np.arange(1.5, 21).reshape(10, 2)
    data = read("a,b\n" + "".join(f"{a},{b}\n" for a, b in [*rows, rows.sum(axis=0)]))
    assert data.features.to_numpy().tolist() == rows.tolist()


def test_records_without_values_at_either_end_keep_their_place(read):
    data = read(LINES[0] + "Gentoo,,,\n" + "".join(LINES[1:]) + "Gentoo,,,\n", "kind")
    assert list(data.features.index) == list(data.labels.index) == [1, 3, 4, 5, 6]
    assert len(data.complete) == 8


def test_skip_rows_passes_over_what_looks_like_data(read):
    content = '1,2,3,4\n5" wide\n' + CLEAN
    assert read(content, skip_rows=2).features.to_numpy().tolist() == VALUES


def test_a_models_columns_are_found_in_any_spelling(read):
    data = read(CLEAN.replace("length", "Bill Length (mm)"), like=["MASS", "bill_length_mm"])
    assert list(data.features) == ["MASS", "bill_length_mm"]
    assert data.features.to_numpy()[:, ::-1].tolist() == VALUES


def test_labels_that_differ_in_case_stay_apart_and_are_pointed_out(read):
    data = read(CLEAN.replace("Gentoo", "gentoo", 1), "kind")
    assert data.labels.nunique() == 4
    assert "'gentoo' and 'Gentoo' differ only in case" in data.notes[-1]


@given(
    st.integers(0, 2**32),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", "|."]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["", "Mesures de l'été\n", "Run 7\n\n"]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_what_pandas_writes_is_read_back(read, seed, marks, encoding, title, header, index, words):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(30, rng.integers(4, 9))).round(2)).add_prefix("é")
    written = frame.assign(kind=["où", "là"] * 15) if words else frame
    text = written.to_csv(sep=marks[0], decimal=marks[1], header=header, index=index)
    data = read((title + text).encode(encoding))
    assert data.features.to_numpy().tolist() == frame.to_numpy().tolist()
    assert data.complete.all() and (not header or list(data.features) == list(frame))


@pytest.mark.parametrize("name", ["", "Total", "All"])
@pytest.mark.parametrize("mean", [0, -10])
def test_a_row_of_sums_is_skipped_whatever_the_signs(read, name, mean):
    exact = np.random.default_rng(0).normal(mean, size=(12, 4))
    frame = pd.DataFrame([*exact, exact.sum(axis=0)]).round(3).add_prefix("x")
    data = read(frame.assign(who=[*"ABCDEFGHIJKL", name]).to_csv(index=False))
    np.testing.assert_array_equal(data.features, exact.round(3))


def test_spins_that_add_up_by_chance_are_kept(read):
    rows = [[1, -1], [-1, 1]] * 3 + [[1, 1], [1, 1]]
    assert len(read(pd.DataFrame(rows, columns=["a", "b"]).to_csv(index=False)).features) == 8


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1252", "Windows-1252"), ("utf-16", "UTF-16"), ("utf-8-sig", None)]
)
def test_an_encoding_other_than_utf_8_is_named(read, encoding, name):
    said = [note for note in read(CLEAN.encode(encoding)).notes if "table.csv as" in note]
    assert [name in note for note in said] == [True] * bool(name)
