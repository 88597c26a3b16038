"""How many shots a trained map needs, and what fewer would cost."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pl_qtsne.errors import ShotNoiseWarning

_LEVELS = 2 ** np.arange(25)
_FEWEST_NEEDED = 64  # below this, a readout is too coarse for its noise to be Gaussian
_TOLERATED_RISE, _TOLERATED_FRACTION = 0.03, 0.1  # of the KL; the larger one counts
_POINTS_PER_LEVEL, _MOST_DRAWS = 1200, 16  # a small map is redrawn several times


@dataclass(frozen=True)
class ShotNeeds:
    """`rises[k]` is the KL that 2^k shots add, and `scatters[k]` a point's mean error with them.

    With many shots, that error is `scatter` / √shots.
    """

    shots: int
    rises: tuple[float, ...]
    scatter: float
    scatters: tuple[float, ...] = ()

    @classmethod
    def estimate(
        cls,
        y: np.ndarray,
        redraw: Callable[[int, int], list[np.ndarray]],
        kl_of: Callable[[np.ndarray], float],
    ) -> "ShotNeeds":
        """From the map y, and `redraw(shots, count)`, which gives it as fresh shots would."""
        kl, count = kl_of(y), min(-(-_POINTS_PER_LEVEL // len(y)), _MOST_DRAWS)
        tolerated = max(_TOLERATED_RISE, _TOLERATED_FRACTION * float(kl))
        rises, scatters, needed = list[float](), list[float](), 0
        for shots in _LEVELS.tolist():
            maps = redraw(shots, count)
            rises.append(max(0.0, float(np.mean([kl_of(drawn) for drawn in maps]) - kl)))
            scatters.append(float(np.linalg.norm(np.array(maps) - y, axis=2).mean()))
            if needed:  # one level more, from which the error falls as 1 / √shots
                break
            needed = shots * (shots >= _FEWEST_NEEDED and rises[-1] <= tolerated)
        return cls(needed or shots, tuple(rises), scatters[-1] * shots**0.5, tuple(scatters))

    def scatter_at(self, shots: int) -> float:
        """A point's mean error with `shots`."""
        if shots >= 2 ** (len(self.scatters) - 1):
            return self.scatter / shots**0.5
        return float(np.interp(np.log2(shots), range(len(self.scatters)), self.scatters))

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
                f"about {self.scatter_at(shots):.2g} map units, which adds about "
                f"{self.rise_at(shots):.2f} to the KL divergence. Use more shots, or fit on the "
                f"exact simulator with train_shots={shots}.",
                ShotNoiseWarning,
                stacklevel=3,
            )
