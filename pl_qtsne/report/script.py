"""A fit's settings as text, and the Python script that repeats it."""

import os
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_NO_PART_OF_THE_RESULT = ("run_dir", "executor", "verbose")
_LINE_LENGTH = 80


class Setting(NamedTuple):
    name: str
    value: str
    origin: str  # "set" by the user, "chosen" by the fit, or "" for a default


def shown_settings(keywords: dict[str, Any], resolved: dict[str, Any]) -> list[Setting]:
    """Each keyword, with the value in `resolved` where the user left the choice to the fit."""
    changed, settings = _changed(keywords), []
    for name, value in keywords.items():
        if name in resolved and name not in changed:
            chosen = resolved[name]
            settings.append(Setting(name, "–" if chosen is None else _described(chosen), "chosen"))
        elif name != "verbose":
            settings.append(Setting(name, _described(value), "set" * (name in changed)))
    return settings


def python_script(
    keywords: dict[str, Any], reading: dict[str, Any] | None, has_distances: bool
) -> str:
    """A script that repeats the fit, and writes embedding.csv.

    What the page cannot hold, such as data without a file or an ansatz, is an argument of a
    function, which the script then only defines.

    Args:
        reading: The arguments of `read_data`, if it gave the data.
    """
    changed = {k: v for k, v in _changed(keywords).items() if k not in _NO_PART_OF_THE_RESULT}
    objects = [name for name, value in changed.items() if not _is_literal(value)]
    settings = [f"{k}={k if k in objects else _described(v)}" for k, v in changed.items()]
    missing = ["X"] * (reading is None) + ["distances"] * has_distances + objects
    data = "X" if reading is None else "data.features"
    lines = _call("model = QuantumTSNE", settings)
    lines.append(f"model.fit({data}{', distances=distances' * has_distances})")
    imports = ["from pl_qtsne import QuantumTSNE"]
    if reading is not None:
        given = [f"{k}={_described(v)}".removeprefix("source=") for k, v in reading.items()]
        lines = [*_call("data = read_data", given), *lines]
        results = "model.embedding_, data.complete, data.label_text, model.novelty_"
        lines += _call("write_embedding", [f"'embedding.csv', {results}"])
        imports[0] += ", read_data"
        imports.append("from pl_qtsne.io.embedding_csv import write_embedding")
    if missing:
        about = '"""Call this with the fit\'s own objects, which the report does not hold."""'
        body = [f"    {line}" for line in (about, *lines, "return model")]
        lines = ["", f"def repeat({', '.join(missing)}):", *body]
    return "\n".join([*imports, "", *lines])


def _call(start: str, arguments: list[str]) -> list[str]:
    if len(line := f"{start}({', '.join(arguments)})") <= _LINE_LENGTH:
        return [line]
    return [f"{start}(", *(f"    {argument}," for argument in arguments), ")"]


def _changed(keywords: dict[str, Any]) -> dict[str, Any]:
    from pl_qtsne.training.config import Params  # it imports torch, and the plots do not

    defaults = vars(Params())
    return {k: v for k, v in keywords.items() if _described(v) != _described(defaults[k])}


def _plain(value: Any) -> Any:
    """Python's own type for an array, a NumPy number, a tuple or a path."""
    if isinstance(value, np.generic | np.ndarray | pd.Index | pd.Series):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return list(value) if isinstance(value, tuple | range) else value


def _is_literal(value: Any) -> bool:
    if isinstance(value := _plain(value), list):
        return all(map(_is_literal, value))
    return value is None or isinstance(value, str | int | float)


def _described(value: Any) -> str:
    """A setting as Python. An object gets only its name, since its repr could hold a token."""
    if isinstance(value := _plain(value), list):
        return f"[{', '.join(map(_described, value))}]"
    if _is_literal(value) or hasattr(value, "pauli_rep"):
        return repr(value)
    return getattr(value, "__name__", None) or f"<{getattr(value, 'name', type(value).__name__)}>"
