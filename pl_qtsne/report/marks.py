"""What the map's picture and its page share: colours, error bars, paths and axes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError

GREY, OTHER = "#bfbfbf", "(other)"
_MAX_CLASSES = 20
_MAX_WHOLE_NUMBER_CLASSES = 12
MAX_ERROR_BARS, _MAX_LABELS = 1000, 12


class LabelGroup(NamedTuple):
    name: Any
    members: np.ndarray
    colour: str


def checked_labels(labels: Any, n_points: int) -> list[pd.Series]:
    """A Series by position for each label, from (N,) or (N, k) values or a dict of (N,) values."""
    if labels is None:
        return []
    if isinstance(labels, Mapping):
        named = labels.items()
        return [own.rename(name) for name, each in named for own in checked_labels(each, n_points)]
    shape = np.shape(labels)
    if shape[:1] != (n_points,) or len(shape) > 2:
        raise InputError(
            f"labels must have one entry for each of the {n_points:,} points, but their shape is "
            f"{shape}."
        )
    if len(shape) == 1:
        return [pd.Series(labels).reset_index(drop=True)]
    require_few_labels(shape[1])
    names = (
        None if isinstance(labels, pd.DataFrame) else [f"label {k + 1}" for k in range(shape[1])]
    )
    return [own for _, own in pd.DataFrame(labels, columns=names).reset_index(drop=True).items()]


def require_few_labels(count: int) -> None:
    if count > _MAX_LABELS:
        raise InputError(f"A map takes up to {_MAX_LABELS} labels for each point, not {count:,}.")


def threshold() -> float:
    """The novelty above which a point is marked."""
    from pl_qtsne.analysis.novelty import THRESHOLD  # slow to import, and most plots do without

    return THRESHOLD


def strangers(novelty: Any, n_points: int) -> np.ndarray:
    """The positions of the points whose novelty is above the threshold."""
    if novelty is None:
        return np.zeros(0, dtype=int)
    if np.shape(novelty) != (n_points,):
        raise InputError(
            f"novelty must have a score for each of the {n_points:,} points, but its shape is "
            f"{np.shape(novelty)}."
        )
    return np.flatnonzero(np.asarray(novelty) > threshold())


def path_rows(path: Any, labels: list[pd.Series], n_points: int) -> np.ndarray:
    """The positions of the points along the `path` of `plot_map`, with -1 between its lines."""
    if path is None or isinstance(path, bool | np.bool_):
        return np.arange(n_points if path else 0)
    if isinstance(path, str):
        return _path_by_label(path, labels)
    rows = np.asarray(path)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or ((rows < 0) | (rows >= n_points)).any():
        raise InputError(
            f"path must be True, the name of a label, or positions from 0 to {n_points - 1:,}."
        )
    return rows.astype(int)


def _path_by_label(name: str, labels: list[pd.Series]) -> np.ndarray:
    """Rising values of a label. Where they repeat, another label or their turn gives the line."""
    along = next((own for own in labels if own.name == name), None)
    if along is None or not pd.api.types.is_any_real_numeric_dtype(along):
        numeric = [own.name for own in labels if pd.api.types.is_any_real_numeric_dtype(own)]
        raise InputError(
            f"The path must follow a label of numbers, but {name!r} is none. "
            + (f"Choose from {', '.join(map(repr, numeric))}." if numeric else "Add such a label.")
        )
    along = along.dropna()
    turns = along.groupby(along).cumcount()
    candidates = (own[along.index] for own in labels if own.name != name and turns.any())
    is_key = (own for own in candidates if not pd.concat([own, along], axis=1).duplicated().any())
    # A label that hardly repeats, such as an id, would leave every point alone.
    key = next((own for own in is_key if 2 * own.nunique() <= len(own)), turns)
    lines = pd.factorize(key)[0]
    order = np.lexsort((along, lines))
    return np.insert(along.index.to_numpy()[order], np.flatnonzero(np.diff(lines[order])) + 1, -1)


def is_continuous(labels: pd.Series) -> bool:
    if not pd.api.types.is_any_real_numeric_dtype(labels):
        return False
    return labels.nunique() > _MAX_WHOLE_NUMBER_CLASSES or bool((labels.dropna() % 1 != 0).any())


def classes_of(labels: pd.Series) -> list[LabelGroup]:
    """Groups for the legend: the 20 commonest classes, "(other)" and "(missing)"."""
    commonest = labels.value_counts().index[:_MAX_CLASSES]
    classes = sorted(commonest, key=lambda name: (isinstance(name, str), name))
    paired = list(map(mpl.colors.to_hex, mpl.colormaps["tab20"](range(20))))
    groups = [
        (name, labels.isin([name]), colour)
        for name, colour in zip(classes, [*paired[::2], *paired[1::2]], strict=False)
    ]
    groups.append((OTHER, ~labels.isin(classes) & labels.notna(), GREY))
    groups.append(("(missing)", labels.isna(), "#333333"))
    return [
        LabelGroup(name, flags.to_numpy(), colour) for name, flags, colour in groups if flags.any()
    ]


def rows_with_bars(n_points: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(n_points)[:MAX_ERROR_BARS]


def error_bars(points: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The vertices of error bars on up to 1,000 points, as one polyline with NaN between bars."""
    rows = rows_with_bars(len(points))
    centres = with_row_numbers(points)[rows]
    arms = errors[rows, :, None] * np.eye(errors.shape[1], centres.shape[1])
    ends = centres[:, None, None] + arms[:, :, None] * np.array([[-1], [1], [np.nan]])
    return ends.reshape(-1, centres.shape[1])


def with_row_numbers(points: np.ndarray) -> np.ndarray:
    """(N, 1) points with the row number as a second coordinate. Other shapes are unchanged."""
    return np.c_[points, np.arange(1, len(points) + 1)] if points.shape[1] == 1 else points


def axis_names(n_dimensions: int) -> list[str]:
    return ["x", "row"] if n_dimensions == 1 else ["x", "y", "z"][:n_dimensions]
