"""Shots of Z on every site of a matrix product state, drawn site by site."""

import numpy as np

from pl_qtsne.mps.tensors import Mps, padded


def sample_bits(states: list[Mps], shots: int, rng: np.random.Generator) -> np.ndarray:
    """The (states, shots, sites) outcomes of right-canonical states."""
    bits = np.empty((len(states), shots, len(states[0])), dtype=np.uint8)
    left = np.ones((len(states), shots, 1))  # each shot's normalised state of the bond
    for site, tensors in enumerate(zip(*states, strict=True)):
        block = padded(tensors)
        both = (left @ block.reshape(*block.shape[:2], -1)).reshape(len(states), shots, 2, -1)
        chances = np.vecdot(both, both).real
        bits[..., site] = is_one = rng.random(left.shape[:2]) * chances.sum(2) < chances[..., 1]
        left = np.where(is_one[..., None], both[:, :, 1], both[:, :, 0])
        left /= np.linalg.norm(left, axis=2, keepdims=True)
    return bits
