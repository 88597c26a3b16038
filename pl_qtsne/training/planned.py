"""Fits and readouts that are planned, kept to a budget, and carried on after a fault."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch

from pl_qtsne.circuits.readouts import Readouts
from pl_qtsne.execution.context import Venue
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.runs.ledger import Ledger
from pl_qtsne.runs.usage import Plan, Usage
from pl_qtsne.seeds import seed_identity
from pl_qtsne.states.base import States
from pl_qtsne.states.identity import identity_of
from pl_qtsne.states.shadows import Shadows
from pl_qtsne.training.checkpoints import ONLY_REHEARSED
from pl_qtsne.training.recipe import (
    EXACT,
    Recipe,
    Settings,
    can_be_simulated,
    full_recipe,
    shaped,
    textbook_recipe,
)
from pl_qtsne.training.sizing import sized

_DRY_STEPS = 4  # the second stands for the steps in a run's first half, the last for the rest
# These do not change the result, or are known by the circuits that they give.
_NOT_DEFINING = {"device", "assume_local", "budget", "run_dir", "callbacks", "verbose", "executor"}
_NOT_DEFINING |= {"encoding", "ansatz", "observables", "strategy"}
_SIZED = (
    "A fit shrinks by itself to a budget that is too small for it, down to a least size. Beyond "
    "that, fewer shots, points or layers cost less."
)


class Fit(NamedTuple):
    """A fit whose settings have been checked.

    `new_module` builds its untrained layer from settings, and `train` does all of it by a recipe.
    """

    settings: Settings
    points: np.ndarray | States
    distances: np.ndarray | None
    new_module: Callable[[Settings], CircuitMap]
    train: Callable[[Settings, Recipe], Any]

    def plan(self, venue: Venue) -> Plan:
        return self.plan_with_recipe(venue)[0]

    def plan_with_recipe(self, venue: Venue) -> tuple[Plan, Recipe]:
        plan_of = cache(partial(self._plan, venue))
        recipe = self._recipe(venue, plan_of)
        return plan_of(recipe), recipe

    def carry_out(
        self, venue: Venue, check: Callable[[Recipe], None] = lambda _: None
    ) -> tuple[Any, Usage]:
        """What `train` returns, and what it used, in earlier tries too. `check` may refuse it."""
        venue.require_budget()
        plan_of = cache(partial(self._plan, venue))
        recipe = self._recipe(venue, plan_of)

        def train(_: Venue) -> Any:
            check(recipe)
            if recipe.strategy != "textbook":
                venue.run.note("recipe", recipe._asdict())
            elif self.settings.get("strategy") != "auto":
                venue.run.note("plain_by_choice", True)
            seed = self.settings["random_state"]
            changes = {"device": venue, "random_state": venue.run.seed if seed is None else seed}
            return self.train(self._shaped(recipe.strategy) | changes, recipe)

        identity, plan = partial(self._identity, venue, recipe.strategy), partial(plan_of, recipe)
        return venue.carry_out("fit", identity, train, plan), venue.run.usage

    def _recipe(self, venue: Venue, plan_of: Callable[[Recipe], Plan]) -> Recipe:
        """That of the run which this call carries on, or else a new one that fits the budget."""
        strategy = self.settings.get("strategy", "textbook")
        if strategy == "auto" and _has_plain_run(venue, "fit", partial(self._identity, venue)):
            strategy = "textbook"
        if strategy == "textbook":
            return textbook_recipe(self.settings, self.points)
        if isinstance(self.points, Shadows) or venue.is_exact(self.settings["shots"]):
            strategy = EXACT
        elif strategy == "auto":
            is_narrow = can_be_simulated(self._dry_module(venue, "warm"), self.points)
            strategy = "warm" if is_narrow else "scratch"
        notes = venue.notes_of("fit", partial(self._identity, venue, strategy))
        if notes and "recipe" in notes and not notes.get(ONLY_REHEARSED):
            return Recipe(**notes["recipe"])
        full = full_recipe(self.settings, strategy, self._dry_module(venue, strategy), self.points)
        if venue.budget is None or not full.saves_shots:
            return full
        return sized(full, plan_of, venue.seconds_left(), self.settings["max_iter"] != "auto")

    def _plan(self, venue: Venue, recipe: Recipe) -> Plan:
        """Count a dry run of a few steps, and multiply."""
        before_each: list[Usage] = []
        is_sized_by_step = recipe.saves_shots and recipe.n_steps  # no step, no calibration for it
        n_dry = _DRY_STEPS if is_sized_by_step else min(recipe.n_steps, _DRY_STEPS)

        def train(dry: Venue) -> None:
            changes: Settings = {"device": dry, "verbose": False, "random_state": 0}
            changes["callbacks"] = lambda _: before_each.append(dry.run.usage)
            brief = recipe._replace(n_steps=n_dry, n_rehearsed=0)
            self.train(self._shaped(recipe.strategy) | changes, brief)

        counted = venue.count(train)._replace(advice=_SIZED if recipe.saves_shots else "")
        if n_dry < _DRY_STEPS:
            return counted
        early, late = (before_each[k].plus(before_each[k - 1], -1) for k in (1, 3))
        n_early = recipe.n_steps // 2
        return counted._replace(
            total=counted.total.plus(early, n_early - 2).plus(late, recipe.n_steps - n_early - 2),
            n_steps=recipe.n_steps,
            step_seconds=(early.qpu_seconds + late.qpu_seconds) / 2,
            readout_seconds=counted.total.qpu_seconds - before_each[-1].qpu_seconds,
        )

    def _shaped(self, strategy: str) -> Settings:
        return shaped(self.settings, strategy, self.points)

    def _dry_module(self, venue: Venue, strategy: str) -> CircuitMap:
        return self.new_module(self._shaped(strategy) | {"device": venue.dry(), "random_state": 0})

    def _identity(self, venue: Venue, strategy: str = "textbook") -> list[Any]:
        kept = {name: value for name, value in self.settings.items() if name not in _NOT_DEFINING}
        kept["random_state"] = seed_identity(kept["random_state"])
        if kept["metric_observables"] is not None:
            kept["metric_observables"] = _terms(Readouts.of(kept["metric_observables"]))
        kept["seriation"] = getattr(kept.get("seriation"), "order", kept.get("seriation"))
        kept["strategy"] = None if strategy == "textbook" else strategy
        # Without the open ones, a keyword that a later release adds leaves the name as it is.
        kept = {name: value for name, value in kept.items() if not _is_open(value)}
        module = self._dry_module(venue, strategy)
        return [kept, self.distances, _identity_of_readout(module, self.points)]


def venue_of(owner: Any) -> Venue:
    """The place that an estimator's keywords name now, with what it has spent so far."""
    ledger: Ledger | None = getattr(owner, "_ledger", None)
    place = (owner.device, owner.assume_local, owner.budget, owner.run_dir)
    venue = Venue(*place, ledger, owner.verbose, getattr(owner, "executor", None))
    if ledger is not None or venue.budget is not None:  # or a fit that fails would leave a trace
        owner._ledger = venue.ledger
    return venue


def read_out(
    module: CircuitMap,
    points: np.ndarray | States,
    packs: bool = False,
    check: Callable[[Venue, bool], None] = lambda *_: None,
) -> np.ndarray:
    """The outputs of a trained layer on its device, for scaled rows or for states.

    Args:
        packs: Whether a chip runs many copies of the circuit side by side.
        check: Is given the venue and `packs` before anything runs, and may refuse.
    """
    x = points if isinstance(points, States) else torch.from_numpy(points)
    place, plain = module.connection.venue, partial(_identity_of_readout, module, points)
    by_choice = not packs
    packs = packs and place.choice.is_qiskit and not _has_plain_run(place, "transform", plain)

    @torch.no_grad()
    def read(venue: Venue) -> np.ndarray:
        check(venue, packs)
        if by_choice:
            venue.run.note("plain_by_choice", True)
        layer = module.on(venue, module.shots) if venue.is_dry else module
        layer.connection.packs = packs
        return layer(x).numpy()

    return place.carry_out("transform", (lambda: [plain(), "packed"]) if packs else plain, read)


def _has_plain_run(venue: Venue, kind: str, identity: Callable[[], Any]) -> bool:
    """Whether the folder holds this work as version 0.2 began it, which had no other strategy."""
    notes = venue.notes_of(kind, identity)
    return notes is not None and "plain_by_choice" not in notes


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
