"""Fits and readouts that are planned, kept to a budget, and carried on after a fault."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from pl_qtsne.circuits.readouts import Readouts
from pl_qtsne.devices.venue import Venue
from pl_qtsne.hardware.ledger import Ledger
from pl_qtsne.hardware.usage import Plan, Usage
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.seeds import seed_identity
from pl_qtsne.states.base import States
from pl_qtsne.states.identity import identity_of

Settings = dict[str, Any]

_DRY_STEPS = 3  # the first may calibrate, and the cost of a step is that from the second to this
# These do not change the result, or are known by the circuits that they give.
_NOT_DEFINING = {"device", "assume_local", "budget", "run_dir", "callbacks", "verbose"}
_NOT_DEFINING |= {"encoding", "ansatz", "observables"}


class Fit(NamedTuple):
    """A fit whose settings have been checked.

    `new_module` builds its untrained layer from settings, and `train` does all of it.
    """

    settings: Settings
    n_steps: int
    points: np.ndarray | States
    distances: np.ndarray | None
    new_module: Callable[[Settings], CircuitMap]
    train: Callable[[Settings], Any]

    def plan(self, venue: Venue) -> Plan:
        """Count a dry run of a few steps, and multiply."""
        before_each: list[Usage] = []

        def train(dry: Venue) -> None:
            changes = {"device": dry, "max_iter": min(self.n_steps, _DRY_STEPS), "verbose": False}
            changes["callbacks"] = lambda _: before_each.append(dry.run.usage)
            self.train(self.settings | changes | {"random_state": 0})

        counted = venue.count(train)
        if self.n_steps < _DRY_STEPS:
            return counted
        step = before_each[-1].plus(before_each[-2], -1)
        total = counted.total.plus(step, self.n_steps - _DRY_STEPS)
        return counted._replace(total=total, n_steps=self.n_steps, step_seconds=step.qpu_seconds)

    def carry_out(self, venue: Venue) -> tuple[Any, Usage]:
        """What `train` returns, and what it used, in earlier tries too."""

        def train(_: Venue) -> Any:
            seed = self.settings["random_state"]
            changes = {"device": venue, "random_state": venue.run.seed if seed is None else seed}
            return self.train(self.settings | changes)

        identity, plan = partial(self._identity, venue), partial(self.plan, venue)
        return venue.carry_out("fit", identity, train, plan), venue.run.usage

    def _identity(self, venue: Venue) -> list[Any]:
        module = self.new_module(self.settings | {"device": venue.dry(), "random_state": 0})
        kept = {name: value for name, value in self.settings.items() if name not in _NOT_DEFINING}
        kept["random_state"] = seed_identity(kept["random_state"])
        if kept["metric_observables"] is not None:
            kept["metric_observables"] = _terms(Readouts.of(kept["metric_observables"]))
        kept["seriation"] = getattr(kept.get("seriation"), "order", kept.get("seriation"))
        # Without the open ones, a keyword that a later release adds leaves the name as it is.
        kept = {name: value for name, value in kept.items() if not _is_open(value)}
        return [kept, self.distances, _identity_of_readout(module, self.points)]


def venue_of(owner: Any) -> Venue:
    """The place that an estimator's keywords name now, with what it has spent so far."""
    ledger: Ledger | None = getattr(owner, "_ledger", None)
    venue = Venue(
        owner.device, owner.assume_local, owner.budget, owner.run_dir, ledger, owner.verbose
    )
    if ledger is not None or venue.budget is not None:  # or a fit that fails would leave a trace
        owner._ledger = venue.ledger
    return venue


def read_out(module: CircuitMap, points: np.ndarray | States) -> np.ndarray:
    """The outputs of a trained layer on its device, for scaled rows or for states."""
    x = points if isinstance(points, States) else torch.from_numpy(points)

    @torch.no_grad()
    def read(venue: Venue) -> np.ndarray:
        return (module.on(venue, module.shots) if venue.is_dry else module)(x).numpy()

    identity = partial(_identity_of_readout, module, points)
    return module.connection.venue.carry_out("transform", identity, read)


def _identity_of_readout(module: CircuitMap, points: np.ndarray | States) -> list[Any]:
    """A user's functions are known by the gates and angles that they give, not by their names."""
    with torch.no_grad():
        circuits = [
            [batch.structure, batch.shared.numpy().round(8), batch.varying.numpy().round(8)]
            for batch in module.sample_circuits(points)
        ]
    data = identity_of(points) if isinstance(points, States) else points
    return [data, circuits, _terms(module.readouts), module.wire_order, module.shots]


def _is_open(setting: Any) -> bool:
    return setting is None or (isinstance(setting, str) and setting == "auto")


def _terms(readouts: Readouts) -> list[Any]:
    return [readouts.words, readouts.coefficients, readouts.offsets]
