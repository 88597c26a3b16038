"""Simulated annealing of a population of orders.

A sweep pairs up the positions and proposes the swap of every pair in every order. One matrix
product gives all changes in cost, each as if it were the only swap, so NumPy is fast enough.
"""

import numpy as np

from pl_qtsne.seriation.matrix import NEGLIGIBLE, centred_positions, laplacian_of, single_precision

_HOTTEST = 0.4  # of the median cost of any swap
_COLDEST = 0.02  # of the median cost of swapping neighbours
_SWEEPS_PER_CULL = 10
_CULLED = 0.15  # the dearest share of the population, which copies of the cheapest replace
_QUENCH = 6  # last sweeps, in which no swap may raise the cost


class Annealer:
    """Annealing for (n, n) weights ≤ 1. The swap costs in `good_order` set the temperatures."""

    def __init__(self, weights: np.ndarray, good_order: np.ndarray) -> None:
        kept = single_precision(weights)
        degree = kept.sum(axis=1)
        self._hessian = 2 * laplacian_of(kept)
        self._stiffness = (degree[:, None] + degree + 2 * kept).ravel()
        self._places = centred_positions(len(weights)).astype(np.float32)
        self._rng = np.random.default_rng(0)

        gradient = self._hessian @ self._places[good_order.argsort()]

        def typical_rise(a: np.ndarray, b: np.ndarray) -> float:
            i, j = good_order[a], good_order[b]
            rise = self._rise(gradient[i] - gradient[j], i, j, b - a)
            return max(float(np.median(np.abs(rise))), NEGLIGIBLE)

        a, b = self._rng.integers(len(weights), size=(2, 1000))
        self._hottest = _HOTTEST * typical_rise(a, b)
        self._coldest = _COLDEST * typical_rise(a.clip(1) - 1, a.clip(1))

    def cool(self, orders: np.ndarray, heat: float, n_sweeps: int) -> np.ndarray:
        """Anneal (population, n) `orders` from `heat`, which runs from 0 (cold) to 1 (hot)."""
        (n_orders, n_sites), members = orders.shape, np.arange(len(orders))
        heats = np.linspace(heat, 0, n_sweeps)
        temperatures = (self._coldest ** (1 - heats) * self._hottest**heats).astype(np.float32)
        temperatures[-_QUENCH:] = 0
        n_pairs, n_culled = n_sites // 2, int(_CULLED * n_orders)
        # Each sweep reads its thresholds from a random stretch of one draw.
        thresholds = self._rng.standard_exponential((4 * n_pairs, n_orders), dtype=np.float32)
        stretches = self._rng.integers(3 * n_pairs, size=n_sweeps)

        sites = orders.T.copy()  # a column for each order, so that a position is a whole row
        position = np.ascontiguousarray(self._places[sites.argsort(axis=0)])
        flat_position = position.ravel()
        for sweep, (a, b) in enumerate(zip(*self._pairings(heats), strict=True)):
            gradient = self._hessian @ position
            if n_culled and sweep % _SWEEPS_PER_CULL == _SWEEPS_PER_CULL - 1:
                ranking = (gradient * position).sum(axis=0).argsort(kind="stable")
                for array in (sites, position, gradient):
                    array[:, ranking[-n_culled:]] = array[:, ranking[:n_culled]]
            i, j = sites.take(a, axis=0), sites.take(b, axis=0)
            at_i, at_j = i * n_orders + members, j * n_orders + members
            reach = (b - a).astype(np.float32)[:, None]
            rise = self._rise(gradient.take(at_i) - gradient.take(at_j), i, j, reach)
            taken = rise < temperatures[sweep] * thresholds[stretches[sweep] :][:n_pairs]
            change, shift = (j - i) * taken, reach * taken
            sites[a], sites[b] = i + change, j - change
            flat_position[at_i] += shift
            flat_position[at_j] -= shift
        return sites.T

    def _rise(
        self, gradient: np.ndarray, i: np.ndarray, j: np.ndarray, reach: np.ndarray
    ) -> np.ndarray:
        """The change in cost from swapping site i with site j, which is `reach` positions later."""
        return reach * (gradient + reach * self._stiffness.take(i * len(self._places) + j))

    def _pairings(self, heats: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each sweep, the two positions of each pair: neighbours, once positions are blurred.

        The blur narrows as the orders cool. Some sweeps pair positions at any distance, and some
        mirror images, since a weakly linked site fits about as well at either end.
        """
        n_sites = len(self._places)
        kind = np.arange(len(heats))[:, None] % 6
        blur = 3 * (n_sites / 6) ** heats[:, None]
        blur[kind == 1] = 3 * n_sites
        keys = np.where(kind == 4, np.abs(self._places), self._places)
        lines = (keys + blur * self._rng.random(keys.shape)).argsort(axis=1)
        shifted = self._rng.random(len(heats)) < 0.5
        lines[shifted] = np.roll(lines[shifted], 1, axis=1)
        return lines[:, : n_sites - 1 : 2], lines[:, 1::2]
