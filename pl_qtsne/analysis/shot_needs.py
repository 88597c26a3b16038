"""How many shots a trained map needs, and what fewer would cost."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pl_qtsne.errors import ShotNoiseWarning

_LEVELS = 2 ** np.arange(25)
_FEWEST_NEEDED = 64  # below this, a readout is too coarse for its noise to be Gaussian
_TOLERATED_RISE, _TOLERATED_FRACTION = 0.03, 0.1  # of the KL; the larger one counts
_POINTS_PER_LEVEL = 1000  # a small map is redrawn until this many points have been scattered


@dataclass(frozen=True)
class ShotNeeds:
    """`rises[k]` is the KL that 2^k shots add, and `scatter` a point's RMS error in one shot."""

    shots: int
    rises: tuple[float, ...]
    scatter: float

    @classmethod
    def estimate(
        cls,
        y: np.ndarray,
        variance: np.ndarray,
        kl_of: Callable[[np.ndarray], float],
        trained_for: int | None,
        rng: np.random.Generator,
    ) -> "ShotNeeds":
        """Scatter the map `y` by its coordinates' variances in one shot."""
        kl = kl_of(y)
        tolerated = max(_TOLERATED_RISE, _TOLERATED_FRACTION * kl)
        noise = rng.standard_normal((-(-_POINTS_PER_LEVEL // (2 * len(y))), *y.shape))
        # Opposite draws cancel the first-order term, which has no mean but most of the variance.
        errors = np.concatenate([noise, -noise]) * np.sqrt(variance)
        rises: list[float] = []
        for shots in _LEVELS:
            scattered = [kl_of(y + error / np.sqrt(shots)) for error in errors]
            rises.append(max(0.0, float(np.mean(scattered) - kl)))
            if shots >= _FEWEST_NEEDED and rises[-1] <= tolerated:
                break
        scatter = float(np.sqrt(variance.sum(axis=1).mean()))
        return cls(max(int(shots), trained_for or 0), tuple(rises), scatter)

    def rise_at(self, shots: int) -> float:
        """The KL that `shots` add. Past the last level, it falls as 1 / shots."""
        last = len(self.rises) - 1
        rise = np.interp(np.log2(shots), range(last + 1), self.rises)
        return float(rise * min(1, 2**last / shots))

    def warn_if_short(self, shots: int | None) -> None:
        """Tell the user what error comes of reading the map with too few shots."""
        if shots is not None and shots < self.shots:
            warnings.warn(
                f"This model needs {self.shots:,} shots. With {shots:,}, each point is off by "
                f"about {self.scatter / np.sqrt(shots):.2g} map units, which adds about "
                f"{self.rise_at(shots):.2f} to the KL divergence. Use more shots, or fit on the "
                f"exact simulator with train_shots={shots}.",
                ShotNoiseWarning,
                stacklevel=3,
            )
