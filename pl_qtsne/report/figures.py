"""What all plots share: new axes, text that stays text, and saving."""

import io
import threading
import warnings
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from pl_qtsne._kernels.threads import hold_during_fork
from pl_qtsne.storage import atomic_write

FORMATS = ("png", "pdf", "svg")
SIZE = (7.5, 5.5)
_LONGEST_LABEL = 40
_RENDERING = threading.Lock()  # warning filters and matplotlib's parsers are process-wide
hold_during_fork(_RENDERING)


def new_axes(size: tuple[float, float] | None = None, projection: str | None = None) -> Any:
    """Axes in a new pyplot figure."""
    return shown_figure(size).add_subplot(projection=projection)


def shown_figure(size: tuple[float, float] | None) -> Figure:
    """A new pyplot figure."""
    import matplotlib.pyplot as plt  # only here, since it opens windows

    return plt.figure(figsize=size, layout="constrained")


def file_figure(
    size: tuple[float, float] = SIZE, dpi: int = 140, layout: Any = "constrained"
) -> Figure:
    """A figure for saving, which is not registered with pyplot. No `layout` is faster."""
    return Figure(figsize=size, dpi=dpi, layout=layout)


def save_figure(figure: Figure, path: Path) -> None:
    """Write a PDF or an SVG file if the name says so, and a PNG file otherwise."""
    suffix = path.suffix[1:].lower()
    content = rendered(figure, suffix if suffix in FORMATS else "png")
    with atomic_write(path) as file:
        file.write(content)


def rendered(figure: Figure, kind: str = "png") -> bytes:
    """The figure as the bytes of a file. Missing glyphs give one warning in all."""
    with _RENDERING, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(file := io.BytesIO(), format=kind, bbox_inches="tight")
    lacking = "Some letters are drawn as boxes. Set matplotlib's font.family to a font with them."
    texts = (str(warning.message) for warning in caught if warning.category is UserWarning)
    for text in dict.fromkeys(lacking if text.startswith("Glyph") else text for text in texts):
        warnings.warn(text, stacklevel=2)
    return file.getvalue()


def short_text(label: object, longest: int = _LONGEST_LABEL) -> str:
    """A label on one line, short enough to leave room for the plot."""
    text = "" if label is None else f"{label:.12g}" if isinstance(label, float) else str(label)
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    # Names often differ only at the end.
    return text if len(text) <= longest else f"{text[: longest - 9]}…{text[-8:]}"


def plain_text(label: object, longest: int = _LONGEST_LABEL) -> str:
    """`short_text`, escaped so that matplotlib does not parse it as math."""
    return short_text(label, longest).replace("$", r"\$")
