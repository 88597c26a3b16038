"""What the map's picture and its page share: colours for labels, error bars and axes."""

from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError

GREY, OTHER = "#bfbfbf", "(other)"
_MAX_CLASSES = 20
_MAX_WHOLE_NUMBER_CLASSES = 12
MAX_ERROR_BARS = 1000


class LabelGroup(NamedTuple):
    name: Any
    members: np.ndarray
    colour: str


def checked_labels(labels: Any, n_points: int) -> pd.Series | None:
    """One label for each point, by position."""
    if labels is None:
        return None
    if np.shape(labels) != (n_points,):
        raise InputError(
            f"labels must have one entry for each of the {n_points:,} points, but their shape is "
            f"{np.shape(labels)}."
        )
    return pd.Series(labels)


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


def error_bars(points: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The vertices of error bars on up to 1,000 points, as one polyline with NaN between bars."""
    rows = np.random.default_rng(0).permutation(len(points))[:MAX_ERROR_BARS]
    centres = with_row_numbers(points)[rows]
    arms = errors[rows, :, None] * np.eye(errors.shape[1], centres.shape[1])
    ends = centres[:, None, None] + arms[:, :, None] * np.array([[-1], [1], [np.nan]])
    return ends.reshape(-1, centres.shape[1])


def with_row_numbers(points: np.ndarray) -> np.ndarray:
    """(N, 1) points with the row number as a second coordinate. Other shapes are unchanged."""
    return np.c_[points, np.arange(1, len(points) + 1)] if points.shape[1] == 1 else points


def axis_names(n_dimensions: int) -> list[str]:
    return ["x", "row"] if n_dimensions == 1 else ["x", "y", "z"][:n_dimensions]
