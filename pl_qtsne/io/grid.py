"""Finding the header and the data among a grid's titles, units, totals and footnotes."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError
from pl_qtsne.io.strings import counts_up, key_of, listed

_SUMMARY = re.compile(
    r"(grand )?(totals?|sum|summe|gesamt|mean|average|avg|median|std|sd|stdev|count)"
)
_MOST_SUMMARIES, _MOST_TITLES, _SAMPLE = 8, 50, 200  # rows
_CHANCE = 1e-4  # at most, that a record is taken for a row of sums


class Grid:
    """Cells without empty rows. Each is missing, a number, or a word.

    `lines` has each row's line in the file, under the name "line", or "row" or "column" where the
    file counts those. `notes` says how the file was read. If the grid `is_complex`, `numbers` has
    the magnitudes of its complex cells.
    """

    def __init__(
        self,
        cells: np.ndarray,
        numbers: np.ndarray,
        missing: np.ndarray,
        lines: pd.Series,
        notes: list[str],
        is_complex: bool,
    ) -> None:
        self.cells, self.numbers, self.missing = cells, numbers, missing
        self.lines, self.notes, self.is_complex = lines, notes, is_complex
        is_number = ~np.isnan(numbers)
        self.filled = is_number.copy()
        self.filled[~is_number] = cells[~is_number] != ""
        lower = slice(len(cells) // 2, None)  # below any titles
        n_numbers, n_values = is_number[lower].sum(axis=0), (~missing[lower]).sum(axis=0)
        self.numeric = 2 * n_numbers >= np.maximum(1, n_values)
        if not self.numeric.any():
            self.numeric = is_number.any(axis=0)
        self.n_numbers = is_number[:, self.numeric].sum(axis=1)
        self.n_words = (~is_number & ~missing)[:, self.numeric].sum(axis=1)
        self.widths = self.filled.sum(axis=1)
        self.width = np.median(self.widths[lower])
        self.used = self.filled[lower].any(axis=0)

    def parts(
        self, has_header: bool | None, expected_names: Sequence[str]
    ) -> tuple[int | None, np.ndarray, list[str]]:
        """The header's row or None, the data rows, and notes on skipped rows.

        A row that holds one of `expected_names` is taken as the header.
        """
        expected = set(map(key_of, expected_names))
        header = None if has_header is False else self._header(bool(has_header), expected)
        first = start = 0 if header is None else header + 1
        stop = len(self.cells)
        while start < stop - 1 and (self._is_note(start) or (first and self._is_units(start))):
            start += 1
        while stop > start + 1 and (self._is_note(stop - 1) or self._is_summary(start, stop - 1)):
            stop -= 1
        data = np.arange(start, stop)
        above = start if header is None else header
        notes = self.skipped(0, above, "above the table")
        if header is not None:
            notes += self.skipped(first, start, "under the header")
            if len(repeats := self._repeats(header, data)):
                notes.append(f"Skipped {len(repeats)} repeats of the header.")
                data = np.setdiff1d(data, repeats)
        return header, data, notes + self.skipped(stop, len(self.cells), "below the table")

    def skipped(self, start: int, stop: int, where: str) -> list[str]:
        """A note on skipped rows. It quotes none of them, since notes go into the shared report."""
        if start >= stop:
            return []
        first, last = self.lines.iloc[[start, stop - 1]]
        lines = f"line {first}" if first == last else f"lines {first} to {last}"
        return [f"Skipped {lines}, {where}."]

    def _header(self, is_certain: bool, expected: set[str]) -> int | None:
        is_full = self.widths >= self.width - 1
        is_record = (self.n_numbers > 0) & (self.widths >= self.width)
        # Details of an export have numbers too, but fewer cells than a record.
        above = np.arange(is_record.argmax())
        words = above[(self.n_words[above] > 0) & (self.n_numbers[above] == 0) & is_full[above]]
        if len(words):
            return int(max(words, key=lambda row: self._merit(row, expected)))

        first = int(((self.n_numbers > 0) & is_full).argmax())
        for row in range(first, min(first + _MOST_TITLES, len(self.cells))):
            if is_full[row] and self._merit(row, expected)[0]:
                return row
        if is_certain:
            return first
        values = self.numbers[first, self.numeric]
        below = pd.DataFrame(self.numbers[first + 1 :, self.numeric])
        counts_columns = self._counts_columns(first) and not (below == values).all(axis=1).any()
        # It is then the header that pandas gives an array, unless it could pass for a row of it.
        has_fractions = len(values) > 2 and (below % 1 > 0).any(axis=None)
        has_index = not self.filled[first, 0] and self.filled[first + 1 :, 0].all()
        if counts_columns and (len(values) > 5 or has_fractions or has_index):
            return first
        if (
            counts_columns
            or self.n_words[first]
            or _looks_like_a_scale(values, below)
            or self._names_a_category(first)
        ):
            raise InputError(
                f"The row {listed(list(self.cells[first]), 8)} could be a header or data. Say "
                "which with --header or --no-header, or pass over a title with --skip-rows."
            )
        return None

    def _merit(self, row: int, expected: set[str]) -> tuple[int, int, int]:
        """A header candidate's rank: by expected names, then distinct names, then the later row."""
        names = set(map(key_of, self.cells[row, self.used])) - {""}
        return len(names & expected), len(names), row

    def _counts_columns(self, row: int) -> bool:
        """Whether the row's numbers are 0, 1, … or 1, 2, 3, …"""
        cells = list(self.cells[row, ~np.isnan(self.numbers[row])])
        return len(cells) > 1 + (cells[:1] == ["1"]) and counts_up(cells)

    def _names_a_category(self, row: int) -> bool:
        """Whether the row has the only cell of its kind in a column of few classes."""
        for column in np.flatnonzero(~self.numeric & ~self.missing[row]):
            counts = pd.Series(self.cells[row:, column]).value_counts()
            if counts[self.cells[row, column]] == 1 and counts.nsmallest(2).sum() > 5:
                return True
        return False

    def _repeats(self, header: int, data: np.ndarray) -> np.ndarray:
        """The data rows that repeat a text header, as in concatenated files."""
        suspects = data[self.n_words[data] == max(1, self.n_words[header])]
        return suspects[(self.cells[suspects] == self.cells[header]).all(axis=1)]

    def _is_note(self, row: int) -> bool:
        """Whether a row is a line of prose, as opposed to a record with missing values."""
        column = self.filled[row].argmax()
        is_short = self.widths[row] < self.width - 1 or self.widths[row] == 1 < self.width
        is_word = np.isnan(self.numbers[row, column]) and not self.missing[row, column]
        has_values = self.n_numbers[row] and not self.n_words[row]
        return bool(is_short and is_word and not has_values and self._is_alone(row, column))

    def _is_units(self, row: int) -> bool:
        return self.n_words[row] > 1 and not self.n_numbers[row]

    def _is_summary(self, start: int, row: int) -> bool:
        """Whether a row is named as a total or a mean, or holds the sums of the rows above."""
        if row < len(self.cells) - _MOST_SUMMARIES:
            return False
        words = np.flatnonzero(np.isnan(self.numbers[row]) & ~self.missing[row])
        column = words[0] if len(words) == 1 else self.filled[row].argmax()
        name = key_of(self.cells[row, column]).removesuffix(":")
        columns = self.numeric & np.isfinite(self.numbers[row])
        above = np.nan_to_num(self.numbers[start:row, columns], posinf=0, neginf=0)
        # Max may be somebody's name, but then its values are its own.
        is_extreme = name in ("min", "max") and (above == self.numbers[row, columns]).any(0).all()
        if (is_extreme or _SUMMARY.fullmatch(name)) and self._is_alone(row, column):
            return True
        return _are_sums(self.numbers[row, columns], above)

    def _is_alone(self, row: int, column: int) -> bool:
        alike = self.cells[:, column] == self.cells[row, column]
        alike[row] = False
        return not self.n_numbers[alike].any()


def _are_sums(values: np.ndarray, above: np.ndarray) -> bool:
    """Whether most of a row's values are the sums of the columns above, and not by chance."""
    sums, has_many_terms = above.sum(axis=0), (above != 0).sum(axis=0) > 4
    adds_up = np.isclose(sums, values, rtol=1e-4, atol=0) & has_many_terms
    if 2 * (adds_up & (abs(sums) >= 0.999 * abs(above).sum(axis=0))).sum() > len(values):
        return True  # a sum of terms of one sign is larger than any record
    # Terms of both signs may add up to an ordinary value, so count how unlikely the matches are.
    printed, step = np.vstack([above[:_SAMPLE], values]), np.full(len(values), 1e-9)
    for decimals in range(8, -1, -1):
        step[(printed.round(decimals) == printed).all(axis=0)] = 10.0**-decimals
    rounding = (step < 1) * step * np.sqrt(len(above)) + 1e-5 * abs(values)
    adds_up = (abs(sums - values) <= rounding) & has_many_terms & (abs(values) > rounding)
    chances = (step + 2 * rounding)[adds_up] / np.linalg.norm(above[:, adds_up], axis=0)
    return bool(2 * adds_up.sum() > len(values) and chances.clip(max=1).prod() < _CHANCE)


def _looks_like_a_scale(values: np.ndarray, below: pd.DataFrame) -> bool:
    """Whether a row could name years or wavelengths: in order, and unlike the rest of the table."""
    below, values = below.loc[:, np.isfinite(values)], values[np.isfinite(values)]
    steps = np.diff(values)
    if len(values) < 3 or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return bool(((values < below.min()) | (values > below.max())).mean() > 0.5)
