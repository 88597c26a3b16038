"""Comparing the names that users type, and listing them in messages."""

import re
import unicodedata
from collections.abc import Iterable, Sequence


def key_of(name: str) -> str:
    """What two spellings of a name share: "Bill length (mm)" is bill_length_mm."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_.()\[\]]+", " ", folded).strip()


def numbered_names(count: int) -> list[str]:
    """The names of columns that have no header."""
    return [f"column_{k + 1}" for k in range(count)]


def counts_up(cells: Iterable[str]) -> bool:
    """Whether the cells are 0, 1, 2, … or 1, 2, 3, …"""
    given = list(cells)
    start = int(given[:1] == ["1"])
    return given == [str(start + k) for k in range(len(given))]


def listed(items: Sequence[object], most: int = 20) -> str:
    """Names or numbers for a message."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest
