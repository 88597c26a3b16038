"""What reading an input gives."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pl_qtsne.io.numbers import is_missing, parse_numbers


class Dataset(NamedTuple):
    """The rows or states that can be mapped, and the way back to all rows of the file.

    Attributes:
        features: A DataFrame of the rows without missing values, or `States`.
        labels: Their labels, as numbers if all of them are, or None.
        complete: For each data row of the file, whether it is in `features`.
        label_text: For each data row of the file, its label as written, or None.
        notes: What was used, left out and skipped, as sentences.
    """

    features: Any
    labels: pd.Series | None
    complete: np.ndarray
    label_text: pd.Series | None
    notes: list[str]

    @classmethod
    def of(
        cls,
        features: Any,
        label_text: pd.Series | None,
        notes: list[str],
        complete: np.ndarray | None = None,
        label_numbers: np.ndarray | None = None,
    ) -> "Dataset":
        """`label_numbers` are the labels' values, if the table's decimal mark has given them."""
        complete = np.ones(len(features), dtype=bool) if complete is None else complete
        if label_text is None:
            return cls(features, None, complete, None, notes)
        label_text = label_text.astype(object).str.normalize("NFC")  # as macOS splits accents
        text = label_text.to_numpy(dtype=object)
        numbers = parse_numbers(text, None) if label_numbers is None else label_numbers
        is_code = label_text.str.fullmatch(r"0\d+").any()
        if not is_code and (np.isfinite(numbers) | is_missing(text)).all():
            labels = pd.Series(numbers, name=label_text.name)
        else:
            labels = label_text.mask(text == "")
            notes = notes + _spellings(labels)
        return cls(features, labels[complete], complete, label_text, notes)


def _spellings(labels: pd.Series) -> list[str]:
    """They are not merged, since Aa and AA may be two genotypes."""
    classes = labels.dropna().drop_duplicates()
    keys = classes.str.casefold()
    if not (twice := keys.duplicated()).any():
        return []
    first, second = classes[keys == keys[twice].iloc[0]].iloc[:2]
    return [f"The labels {first!r} and {second!r} differ only in case, and count as two classes."]
