"""`Dataset`, and how its features and labels are selected from a table."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError
from pl_qtsne.io.columns import is_id_name, reason_to_leave_out, require_numbers
from pl_qtsne.io.strings import counts_up, is_missing, key_of, listed, parse_numbers
from pl_qtsne.io.tables import INDEX, Table

_FEW_VALUES = 4
_FIRST_ROWS = 100
_MOST_ROWS = 0.9


class Dataset(NamedTuple):
    """The result of `read_data`: the usable rows or states, and which rows of the file they are.

    Attributes:
        features: A DataFrame of the rows without missing values, or `States`.
        labels: Their labels, as numbers if all of them are, or None. Several are a DataFrame.
        complete: For each data row of the file, whether it is in `features`.
        label_text: For each data row of the file, its labels as written, or None.
        notes: What was used, left out and skipped, as sentences.
        point_names: Where each of `features` is in the input: its line, file, id or index.
        arguments: Those of the call of `read_data`, less its defaults.
    """

    features: Any
    labels: pd.Series | pd.DataFrame | None
    complete: np.ndarray
    label_text: pd.Series | pd.DataFrame | None
    notes: list[str]
    point_names: pd.DataFrame
    arguments: dict[str, Any] | None = None

    @classmethod
    def of(
        cls,
        features: Any,
        label_text: Sequence[pd.Series],
        notes: list[str],
        complete: np.ndarray | None = None,
        label_numbers: Sequence[np.ndarray | None] = (),
    ) -> "Dataset":
        """Build a dataset. `label_numbers` are the labels' values, if already parsed."""
        complete = np.ones(len(features), dtype=bool) if complete is None else complete
        # macOS splits accents from their letters.
        texts = [text.astype(object).str.normalize("NFC") for text in label_text]
        labels: list[pd.Series] = []
        for text, numbers in zip_longest(texts, label_numbers):
            values, doubts = _parsed(text, numbers)
            labels, notes = [*labels, values[complete]], notes + doubts
        positions = pd.DataFrame({INDEX: np.flatnonzero(complete)})
        return cls(features, joined(labels), complete, joined(texts), notes, positions)


def joined(labels: Sequence[pd.Series | pd.DataFrame | None]) -> pd.Series | pd.DataFrame | None:
    """One label as it is, and several as the columns of a frame."""
    columns = [own for own in labels if own is not None]
    if len(columns) < 2:
        return columns[0] if columns else None
    frame = pd.concat(columns, axis=1)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"Several labels are named {twice!r}. Give each its own name.")
    return frame


def _parsed(label_text: pd.Series, numbers: np.ndarray | None) -> tuple[pd.Series, list[str]]:
    """The labels as numbers if all of them are, and notes on those that are nearly equal."""
    text = label_text.to_numpy(dtype=object)
    numbers = parse_numbers(text, None) if numbers is None else numbers
    is_code = label_text.str.fullmatch(r"0\d+").any()
    are_numbers = not is_code and (np.isfinite(numbers) | is_missing(text)).all()
    clash = _equal_numbers(text, numbers) if are_numbers else []
    if are_numbers and not clash:
        return pd.Series(numbers, name=label_text.name), []
    labels = label_text.mask(text == "")
    return labels, clash + _spellings(labels)


def _equal_numbers(text: np.ndarray, numbers: np.ndarray) -> list[str]:
    """A note if two labels are one number, as 1.1 and 1.10 are. 2 and 2.0 are one label."""
    frame = pd.DataFrame({"text": text, "number": numbers}).dropna().drop_duplicates("text")
    frame["text"] = frame["text"].str.replace(r"^\+|^-(?=0[.,]?0*$)|[.,]0*$", "", regex=True)
    frame = frame.drop_duplicates("text")
    if not (twice := frame["number"].duplicated()).any():
        return []
    first, second = frame["text"][frame["number"] == frame["number"][twice].iloc[0]].iloc[:2]
    return [f"The labels {first!r} and {second!r} are equal as numbers, and count as two classes."]


def _spellings(labels: pd.Series) -> list[str]:
    """A note if two labels differ only in case. They stay apart: Aa and AA may be two genotypes."""
    classes = labels.dropna().drop_duplicates()
    keys = classes.str.casefold()
    if not (twice := keys.duplicated()).any():
        return []
    first, second = classes[keys == keys[twice].iloc[0]].iloc[:2]
    return [f"The labels {first!r} and {second!r} differ only in case, and count as two classes."]


def select(
    table: Table, labels: Sequence[str], columns: Sequence[str] = (), exclude: Sequence[str] = ()
) -> Dataset:
    """Take `columns`, or else every column of measurements, less `exclude`."""
    label_columns = table.columns(labels)
    excluded, notes = set(table.columns(exclude)), list(table.notes)
    chosen = [k for k in table.columns(columns) if k not in excluded]
    if not columns:
        taken = excluded.union(label_columns)
        candidates = [k for k in range(len(table.names)) if k not in taken]
        reasons = {k: reason_to_leave_out(table, k) for k in candidates}
        chosen = [k for k in candidates if reasons[k] is None]
        for reason in dict.fromkeys(filter(None, reasons.values())):
            names = [table.names[k] for k in candidates if reasons[k] == reason]
            notes.append(f"Columns left out as {reason}: {listed(names)}.")
    features, complete = _complete_rows(table, chosen)
    notes.append(f"Columns used ({len(chosen)}): {listed(list(features), 100)}.")
    if not complete.all():
        rows = (np.flatnonzero(~complete) + 1).tolist()
        notes.append(
            f"Rows left out for missing values ({len(rows)} of {len(complete)}, counting data rows "
            f"from 1): {listed(rows, 100)}."
        )
    if complete.mean() < _MOST_ROWS:
        notes.append(f"The emptiest column is {_emptiest(table, chosen)!r}: --exclude drops it.")
    if not columns:
        notes += _doubts(features)
    return with_labels(features, table, labels, exclude, notes, complete)


def with_labels(
    features: pd.DataFrame,
    table: Table,
    labels: Sequence[str],
    exclude: Sequence[str],
    notes: list[str],
    complete: np.ndarray | None = None,
) -> Dataset:
    """The features of a table's `complete` rows, with the columns `labels` as their labels."""
    columns = table.columns(labels)
    text = [pd.Series(table.text[:, k], name=table.names[k]) for k in columns]
    numbers = [] if table.is_complex else [table.numbers[:, k] for k in columns]
    data = Dataset.of(features, text, notes, complete, numbers)
    names = pd.DataFrame({table.lines.name: table.lines.to_numpy()})
    # The report shows the id, so a column that the user has excluded is never taken for it.
    taken = {*columns, *table.columns(exclude)}
    for k, name in enumerate(table.names):
        if k in taken or name in features or name in names:
            continue
        is_counter = name == INDEX and counts_up(table.text[:, k])
        if (is_id_name(name) or key_of(name) == "name") and not is_counter:
            names[name] = table.text[:, k]
            break
    return data._replace(point_names=names[data.complete])


def under_names(data: Dataset, names: list[str]) -> Dataset:
    """The features as a model's columns: by name if they have its names, and else in order."""
    features, notes = data.features, data.notes
    require_columns(features, len(names))
    own = {key_of(name): name for name in features}
    if set(features) == set(names):
        features = features[names]
    elif len(own) == len(names) and set(own) == set(map(key_of, names)):
        features = features[[own[key_of(name)] for name in names]]
    else:
        notes = [*notes, f"They stand, in that order, for the model's {listed(names)}."]
    return data._replace(features=features.set_axis(names, axis=1), notes=notes)


def require_columns(features: pd.DataFrame, count: int) -> None:
    if features.shape[1] != count:
        raise InputError(
            f"The model takes {count} columns, but {features.shape[1]} were chosen. Name them, in "
            "the model's order, with --columns."
        )


def _complete_rows(table: Table, chosen: list[int]) -> tuple[pd.DataFrame, np.ndarray]:
    if not chosen:
        raise InputError(
            f"No numeric column is left to map. The table has {listed(table.names)}. Name those to "
            "use with --columns."
        )
    for k in chosen:
        require_numbers(table, k)
    names = pd.Index([table.names[k] for k in chosen])
    if names.has_duplicates:
        twice = names[names.duplicated()][0]
        raise InputError(f"Several columns are named {twice!r}. Give each its own name.")
    complete = table.missing[:, chosen].sum(axis=1) == 0
    if not complete.any():
        raise InputError(
            "No row has a value in every column. The emptiest column is "
            f"{_emptiest(table, chosen)!r}: drop it with --exclude."
        )
    rows = np.flatnonzero(complete)
    return pd.DataFrame(table.numbers[rows[:, None], chosen], rows, names), complete


def _emptiest(table: Table, chosen: list[int]) -> str:
    return table.names[chosen[table.missing[:, chosen].sum(axis=0).argmax()]]


def _doubts(features: pd.DataFrame) -> list[str]:
    """Notes on selected columns that look like categories or ids."""
    n_rows, n_columns = features.shape
    if n_rows < _FEW_VALUES * n_columns:
        return []
    top = features.head(_FIRST_ROWS)
    n_values = features.loc[:, (top.nunique() <= _FEW_VALUES) | (top % 1 == 0).all()].nunique()
    kinds = {
        "with very few values can split the map": n_values.between(2, _FEW_VALUES),
        "of whole numbers that never repeat may be ids": n_values == max(n_rows, _FIRST_ROWS),
    }
    return [
        f"Columns {doubt}: {listed(list(n_values.index[flags]))}. Pass them to --exclude if they "
        "are not measurements."
        for doubt, flags in kinds.items()
        if 0 < 2 * flags.sum() < n_columns
    ]
