"""Comparing the names that users type, and listing them in messages."""

import re
import unicodedata
from collections.abc import Sequence


def key_of(name: str) -> str:
    """What two spellings of a name share: "Bill length (mm)" is bill_length_mm."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_.()\[\]]+", " ", folded).strip()


def listed(items: Sequence[object], most: int = 20) -> str:
    """Names or numbers for a message."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest
