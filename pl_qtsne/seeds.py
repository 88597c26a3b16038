"""Random generators from a `random_state`, and deterministic subsamples."""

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
    """A new generator seeded from `random_state`, which shares no state with the user's."""
    return np.random.default_rng(generator(random_state).integers(2**63, size=2))


def seed_identity(random_state: Any) -> Any:
    """The generator's state, which identifies a `random_state` without advancing it."""
    return None if random_state is None else generator(random_state).bit_generator.state


def even_sample(n_items: int, most: int) -> np.ndarray:
    """Up to `most` evenly spaced indices in `range(n_items)`."""
    return np.linspace(0, n_items - 1, min(n_items, most)).round().astype(int)


def random_sample(n_items: int, most: int) -> np.ndarray:
    """Up to `most` indices from a fixed permutation, which cannot alias with a periodic table."""
    return np.random.default_rng(0).permutation(n_items)[:most]
