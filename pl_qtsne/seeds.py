"""From a user's `random_state` to a generator."""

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
