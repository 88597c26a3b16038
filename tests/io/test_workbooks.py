import datetime
import zipfile

import numpy as np
import openpyxl
import pytest

from pl_qtsne import QuantumTSNE, read_data, storage
from pl_qtsne.errors import InputError, TooLargeError

VALUES = [[39.125, 3750], [1 / 3, 5200], [-0.5, 4800], [50, 3500], [51.3, 3650]] * 3
DAY = datetime.date(2007, 11, 9)
TABLE = [["Kind", "seen", "length", "mass"], *([k % 2, DAY, *row] for k, row in enumerate(VALUES))]
NOTES = [["Measured by hand"], ["Version", 2]]


@pytest.fixture
def book(tmp_path):
    def saved(far_cell=None, **sheets):
        workbook = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if far_cell:
            sheet[far_cell] = "oops"
        workbook.save(tmp_path / "book.XLSX")
        return tmp_path / "book.XLSX"

    return saved


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": TABLE},
        {"notes": NOTES, "data": TABLE},
        {"data": [[], [None, "Survey"], [], *([None, *row] for row in TABLE)]},
        {"data": [*TABLE[:2], [1, DAY, "0,3333333333333333", "5.200"], *TABLE[3:]]},
    ],
    ids=["plain", "behind notes", "offset under a title", "numbers typed as text"],
)
def test_a_workbook_gives_the_clean_table(book, sheets):
    data = read_data(book(**sheets), label="kind")
    assert list(data.features) == ["length", "mass"]
    assert data.features.to_numpy().tolist() == VALUES
    assert list(data.label_text[:3]) == ["0", "1", "0"]


def test_one_of_several_tables_must_be_chosen(book):
    path = book(First=TABLE, Second=TABLE[:9])
    with pytest.raises(InputError, match=r"'First', 'Second'.*--sheet"):
        read_data(path)
    assert len(read_data(path, sheet="second").features) == 8
    with pytest.raises(InputError, match="no sheet 'third'"):
        read_data(path, sheet="third")


def test_skip_rows_counts_from_the_top_of_the_sheet(book):
    path = book(data=[[], [1, 2, 3, 4], *TABLE])
    assert read_data(path, label="kind", skip_rows=2).features.to_numpy().tolist() == VALUES


@pytest.mark.parametrize("length", [0, 900])
def test_a_damaged_workbook_is_named(book, length):
    path = book(data=TABLE)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match="cannot be read as an Excel workbook"):
        read_data(path)


def test_one_cell_far_from_the_table_is_refused_before_the_sheet_is_unpacked(book):
    with pytest.raises(TooLargeError, match="17,179,869,184 cells"):
        read_data(book("XFD1048576", data=TABLE))


@pytest.mark.parametrize(
    ("name", "owner", "limit", "read"),
    [
        ("book.xlsx", storage, "MAX_TABLE_BYTES", read_data),
        ("arrays.npz", storage, "MAX_ARRAY_BYTES", read_data),
        ("model.npz", storage, "MAX_ARCHIVE_BYTES", QuantumTSNE.load),
    ],
)
def test_a_compressed_file_counts_at_its_full_size(tmp_path, monkeypatch, name, owner, limit, read):
    monkeypatch.setattr(owner, limit, 100_000)
    with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(200_000))
    with pytest.raises(TooLargeError, match="unpacks to"):
        read(tmp_path / name)


def test_a_table_in_an_archive_is_refused_by_its_header(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "|i1", "fortran_order": False, "shape": (5_000_000, 50)}
        np.lib.format.write_array_header_1_0(file, header)  # no values follow, and none are read
    with pytest.raises(TooLargeError, match="250,000,000 cells"):
        read_data(tmp_path / "x.npz")
