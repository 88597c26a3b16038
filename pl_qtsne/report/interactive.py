"""The data of the page's map, which map.js draws with plotly."""

import base64
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pl_qtsne.report import marks
from pl_qtsne.report.figures import short_text

if TYPE_CHECKING:
    from pl_qtsne.analysis.phases import Phases

_LONGEST_IN_HOVER = 120


def map_data(
    points: np.ndarray,
    labels: list[pd.Series],
    point_names: pd.DataFrame,
    errors: np.ndarray | None,
    novelty: np.ndarray | None,
    path: np.ndarray,
    phases: "Phases | None",
) -> dict[str, Any]:
    """The map as JSON values. Text is as the user wrote it, and map.js escapes it.

    Args:
        point_names: A column for each line that names a point in its tooltip.
        path: The result of `marks.path_rows`.
    """
    n_points, n_dimensions = points.shape
    order_parameters = [
        {"name": short_text(own.name), "numbers": _array(own.values, "Float64"), "isOrder": True}
        for own in (phases.order_parameters if phases else ())
    ]
    return {
        "dimensions": n_dimensions,
        "axes": marks.axis_names(n_dimensions),
        "places": [_array(axis, "Float32") for axis in marks.with_row_numbers(points).T],
        "errors": None if errors is None else list(map(_rounded, errors.T)),
        "withBars": _array(marks.rows_with_bars(0 if errors is None else n_points), "Int32"),
        "novelty": None if novelty is None else _rounded(novelty),
        "strangers": _array(marks.strangers(novelty, n_points), "Int32"),
        "threshold": marks.threshold(),
        "path": _array(path, "Int32"),
        "names": [
            {"name": short_text(name), "values": _names(own)} for name, own in point_names.items()
        ],
        "labels": [*map(_label, labels), *order_parameters],
        "diagram": phases and _diagram(phases),
        "grey": marks.GREY,
    }


def plotly_script() -> str:
    from plotly.offline import get_plotlyjs

    return get_plotlyjs()


def _diagram(phases: "Phases") -> dict[str, Any] | None:
    """The phase diagram, for one or two parameters."""
    if phases.parameters is None or phases.parameters.shape[1] > 2:
        return None
    return {
        "axes": list(map(short_text, phases.parameter_names)),
        "places": [_array(axis, "Float64") for axis in phases.parameters.T],
        "boundaries": phases.boundaries.T.tolist(),
        "errors": phases.boundary_errors.T.tolist(),
    }


def _label(labels: pd.Series) -> dict[str, Any]:
    """Numbers, or each point's class. `texts` are there if some classes share a colour."""
    name = short_text(labels.name)
    if marks.is_continuous(labels):
        return {"name": name, "numbers": _array(labels.to_numpy(float, na_value=np.nan), "Float64")}
    groups = marks.classes_of(labels)
    has_others = any(group.name == marks.OTHER for group in groups)
    return {
        "name": name,
        "classes": [
            {"name": short_text(group.name), "text": _text(group.name), "colour": group.colour}
            for group in groups
        ],
        "codes": _array(np.argmax([group.members for group in groups], axis=0), "Uint8"),
        "texts": list(map(_text, labels.astype(object).fillna(""))) if has_others else None,
    }


def _names(names: pd.Series) -> Any:
    are_positions = names.to_numpy().dtype.kind in "iu" and names.between(0, 2**31 - 1).all()
    return _array(names, "Int32") if are_positions else list(map(_text, names))


def _text(label: object) -> str:
    return short_text(label, _LONGEST_IN_HOVER)


def _array(values: Any, kind: str, unit: float = 1.0) -> dict[str, Any]:
    """The bytes of a JavaScript typed array, whose values are multiples of `unit`."""
    content = np.asarray(values, np.dtype(kind.lower()).newbyteorder("<")).tobytes()
    return {"kind": kind, "base64": base64.b64encode(content).decode(), "unit": unit}


def _rounded(values: np.ndarray) -> dict[str, Any]:
    """Values of 0 or more in two bytes each, which is enough to draw and to print them."""
    unit = float(values.max()) / np.iinfo(np.uint16).max or 1.0
    return _array((values / unit).round(), "Uint16", unit)
