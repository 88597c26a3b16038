"""The map as a plotly figure, with hover, zoom and a legend."""

import html
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from pl_qtsne.report import marks
from pl_qtsne.report.figures import short_text

_MOST_IN_SVG = 3000  # more points need WebGL to stay quick
_LONGEST_IN_HOVER = 120
_CONFIG = {
    "displaylogo": False,
    "showSendToCloud": False,
    "responsive": True,
    "modeBarButtonsToRemove": ["select2d", "lasso2d"],
}


def interactive_map(
    points: np.ndarray,
    labels: pd.Series | None,
    errors: np.ndarray | None,
    point_names: np.ndarray,
) -> str:
    """The map's HTML, with plotly's script in it. `point_names` are row numbers or text."""
    n_points, n_dimensions = points.shape
    places, names = marks.with_row_numbers(points), marks.axis_names(n_dimensions)
    is_solid = n_dimensions == 3
    kind = "scatter3d" if is_solid else "scatter" if n_points <= _MOST_IN_SVG else "scattergl"
    size = float(np.clip(250 / np.sqrt(n_points), 2.5, 9)) / (1 + is_solid)
    are_numbers = point_names.dtype.kind in "iu"
    point_names = point_names.astype(np.int32) if are_numbers else _texts(point_names)
    where = "".join(f"<br>{axis} = %{{{axis}:.4g}}" for axis in "xyz"[:n_dimensions])
    which = "row %{customdata}" if are_numbers else "%{customdata}"

    def dots(members: np.ndarray, hover: str, marker: dict[str, Any], **more: Any) -> Any:
        return {
            "type": kind,
            "mode": "markers",
            **_coordinates(places[members]),
            "customdata": point_names[members],
            "marker": {"size": size, "opacity": 0.85} | marker,
            "hovertemplate": f"{hover}{which}{where}<extra></extra>",
        } | more

    traces, everyone = [], np.ones(n_points, dtype=bool)
    if errors is not None:
        traces.append(_error_bars(points, errors, kind))
    title = "" if labels is None else _text(labels.name)
    if labels is None:
        traces.append(dots(everyone, "", {"color": "#1f77b4"}, showlegend=False))
    elif marks.is_continuous(labels):
        values = labels.to_numpy(dtype=float)
        known, bar = np.isfinite(values), {"title": {"text": title}, "len": 0.8}
        marker = {"color": values[known], "colorscale": "Viridis", "colorbar": bar}
        hover = f"<b>{title or 'label'} = %{{marker.color:.6g}}</b><br>"
        traces.append(dots(known, hover, marker, showlegend=False))
        traces += [dots(~known, "", {"color": marks.GREY}, name="(missing)")] * (not known.all())
        title = ""
    else:
        for name, members, colour in marks.classes_of(labels):
            hover = _text(name, True)
            more: dict[str, Any] = {"name": _text(name), "showlegend": True}
            if name == marks.OTHER:
                hover, more["text"] = "%{text}", _texts(labels[members])
            traces.append(dots(members, f"<b>{hover}</b><br>", {"color": colour}, **more))

    axes: dict[str, Any] = {
        f"{axis}axis": {"title": {"text": name}, "zeroline": False}
        for axis, name in zip("xyz", names, strict=False)
    }
    if n_dimensions == 2:
        axes["yaxis"]["scaleanchor"] = "x"
    if is_solid:  # to scale, and small enough to be seen whole
        extent = np.ptp(points, axis=0).clip(1e-12)
        sides = (1.2 * extent / extent.max()).clip(0.1)
        axes = {"scene": axes | {"aspectratio": dict(zip("xyz", sides, strict=True))}}
    layout = {
        "template": "plotly_white",
        "margin": {"l": 50, "r": 10, "t": 30, "b": 45},
        "legend": {"title": {"text": title}, "itemsizing": "constant"},
        "hovermode": "closest",
    } | axes
    return go.Figure(traces, layout).to_html(
        config=_CONFIG, full_html=False, div_id="map", default_height="620px"
    )


def _error_bars(points: np.ndarray, errors: np.ndarray, kind: str) -> dict[str, Any]:
    return {
        "type": kind,
        "mode": "lines",
        "name": "shot noise, ±1σ",
        **_coordinates(marks.error_bars(points, errors)),
        "line": {"color": "#999999", "width": 1},
        "hoverinfo": "skip",
        "showlegend": True,
        "legendrank": 2000,  # after the classes
    }


def _coordinates(places: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip("xyz", places.T.astype(np.float32), strict=False))


def _texts(labels: Any) -> np.ndarray:
    return np.array([_text(label, True) for label in labels], dtype=object)


def _text(label: object, in_hover: bool = False) -> str:
    """A label, escaped so that plotly interprets neither its tags nor %{…}."""
    text = short_text(label, _LONGEST_IN_HOVER) if in_hover else short_text(label)
    return html.escape(text, quote=False).replace("%", "&#37;")
