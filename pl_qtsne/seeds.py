"""Generators from a user's `random_state`, and samples that depend on none."""

from typing import Any

import numpy as np

from pl_qtsne.errors import InputError


def generator(random_state: Any) -> np.random.Generator:
    """NumPy's generator for a seed, a generator or None."""
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(
            "random_state must be None, a whole number of at least 0 or a NumPy generator, but it "
            f"is {random_state!r}."
        ) from None


def own_generator(random_state: Any) -> np.random.Generator:
    """A generator that can be kept and spawned from, without sharing state with the user's."""
    return np.random.default_rng(generator(random_state).integers(2**63, size=2))


def seed_identity(random_state: Any) -> Any:
    """What tells one `random_state` from another, without drawing from it."""
    return None if random_state is None else generator(random_state).bit_generator.state


def even_sample(n_items: int, most: int) -> np.ndarray:
    """The positions of all items, or of `most` that are evenly spaced."""
    return np.linspace(0, n_items - 1, min(n_items, most)).round().astype(int)


def random_sample(n_items: int, most: int) -> np.ndarray:
    """A fixed draw, for where evenly spaced items could fall in step with the table's order."""
    return np.random.default_rng(0).permutation(n_items)[:most]
