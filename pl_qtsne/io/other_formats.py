"""Recognising text formats that are not tables, in order to name them in an error."""

import re
from collections.abc import Sequence
from pathlib import Path

from pl_qtsne.errors import InputError

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 2000, 4000
_AS_TABLE = "and save it as CSV or .npy"
# A name, a line that only this format has, and the remedy.
_BY_MARK = (
    ("Matrix Market", r"%%?MatrixMarket\b", "End its name in .mtx."),
    ("ARFF", r"@(relation|attribute)\s", f"Load it with scipy.io.arff.loadarff, {_AS_TABLE}."),
    ("OpenQASM", r"OPENQASM\s+[\d.]+\s*;", "End its name in .qasm."),
    ("XML or HTML", r"<(\?xml|!doctype|html|table)\b", f"Load it with pandas, {_AS_TABLE}."),
)
# The same, with a pattern for most of the format's lines.
_BY_RECORD = (
    (
        "LIBSVM",
        r"([-+.,\de]+\s+)?(qid:\d+\s+)?\d+:[-+.\de]+(\s+\d+:|\s*#|$)",
        "End its name in .svm.",
    ),
    (
        "JSON or Python",
        r"""\[*\{\s*["']|["'][^"']*["']\s*:\s|\[+\s*[-+.\d][^\]]*(\]+,?)?$""",
        f"Load it in Python, {_AS_TABLE}. Qiskit's counts need a name that ends in .json.",
    ),
)
_BASES = re.compile(r"[XYZ]+", re.IGNORECASE)
_OUTCOMES = re.compile(r"[-+]1|[01]+|[-+]+")


def refuse_other_format(path: Path, lines: Sequence[str]) -> None:
    """Raise an error that names the format, if the lines are in one that is known."""
    sample = [text for line in lines[:_SAMPLE_LINES] if (text := line[:_SAMPLE_CHARACTERS].strip())]
    for formats, least in (_BY_MARK, 0), (_BY_RECORD, len(sample) / 2):
        for name, pattern, remedy in formats:
            if sum(map(bool, map(re.compile(pattern, re.IGNORECASE).match, sample))) > least:
                raise InputError(f"{path} is in the {name} format, and is no table. {remedy}")
    if sum(map(_is_shadow_shot, sample)) > len(sample) / 2:
        raise InputError(
            f"{path} holds classical shadows, as Pauli bases and outcomes, and is no table. Save "
            "them as the arrays bits and recipes of an .npz file, or with a line such as "
            "'X 1 Z -1' for each shot."
        )


def _is_shadow_shot(line: str) -> bool:
    """Whether a line has a basis and an outcome for each of several qubits, and little else."""
    if not _BASES.search(line):
        return False
    words = re.findall(r"[XYZxyz]+|[^\s,;|\"'XYZxyz]+", line)
    n_bases = sum(map(len, filter(_BASES.fullmatch, words)))
    values = [word for word in words if not _BASES.fullmatch(word)]
    others = [word for word in values if not _OUTCOMES.fullmatch(word)]
    n_outcomes = sum(
        1 if w in ("+1", "-1") else len(w) for w in filter(_OUTCOMES.fullmatch, values)
    )
    # The others may be the number of the state, that of the shot, and a count.
    return 1 < n_bases <= n_outcomes and len(others) <= 3 and all(map(str.isdecimal, others))
