"""Checkpoints of a fit: the weights, the optimiser and the random state before a step."""

import time
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from pl_qtsne.analysis.landscape import Trajectory
from pl_qtsne.execution.context import Venue
from pl_qtsne.storage import read_if_intact, remove_drafts, reporting_damage, write_archive
from pl_qtsne.training.optimizers import moments_of, restore_moments

KIND, VERSION = "pl_qtsne checkpoint", 1
ONLY_REHEARSED = "only_rehearsed"  # the note of a run that has spent nothing, and may be sized anew
_PATIENCE_SECONDS = 2.0  # exact values are soon computed again
_PAUSE_FACTOR = 20  # on a fast simulator, saving takes a twentieth of the time at most


class Checkpoints:
    """Tells the run of each step, so that jobs are keyed by it, and saves where it has a folder."""

    def __init__(
        self, venue: Venue, rng: np.random.Generator, trajectory: Trajectory | None = None
    ) -> None:
        self._run, self._rng, self._trajectory = venue.run, rng, trajectory
        folder = self._run.folder
        self._path = None if folder is None else folder / "checkpoint.npz"
        self._saves_every_step = venue.is_paid or venue.choice.is_qiskit
        self._due = time.monotonic() + _PATIENCE_SECONDS
        self._rehearses: bool | None = None
        self._saved = self._read()

    @property
    def exists(self) -> bool:
        """Whether there is an intact checkpoint to restore."""
        return self._saved is not None

    def restore(self, module: torch.nn.Module, optimizer: Any) -> list[float]:
        """Put everything back as it was, and return the KL before each step that was made."""
        if self._path is None or self._saved is None:
            return []
        header, arrays = self._saved
        names = {f"module.{name}": name for name in module.state_dict()}
        if not arrays.keys() >= {"history", *names}:
            self._report_damage()
            return []
        with reporting_damage(self._path, KIND):
            history = arrays["history"].tolist()
            module.load_state_dict({name: torch.tensor(arrays[key]) for key, name in names.items()})
            moments = {k[8:]: values for k, values in arrays.items() if k.startswith("moments.")}
            restore_moments(optimizer, moments, len(history))
            self._rng.bit_generator.state = header["random_state"]
            self._run.restore(header["run"])
            if self._trajectory is not None:
                self._trajectory.restore(arrays["trajectory"], header["stride"])
        self._run.tell(f"Carrying on after step {len(history):,}, from {self._path}.")
        return history

    def before_step(
        self, module: torch.nn.Module, optimizer: Any, history: list[float], rehearses: bool
    ) -> None:
        self._begin(f"step{len(history)}", rehearses)
        if self._path is None or not history:
            return
        is_dear = self._saves_every_step or (len(history) == 1 and self._run.usage.jobs)
        if (is_dear and not rehearses) or time.monotonic() >= self._due:
            self._save(module, optimizer, history)

    def after_steps(
        self, module: torch.nn.Module, optimizer: Any, history: list[float], stopped: bool
    ) -> None:
        """A fit that was stopped keeps its last checkpoint, from which it could go on."""
        self._begin(f"{'stop' if stopped else 'end'}{len(history)}", False)
        # After a rehearsal alone, the readout that follows is the first job.
        if self._path is not None and not (self._saves_every_step or self._run.usage.jobs):
            self._path.unlink(missing_ok=True)
            with suppress(OSError):  # other runs may have theirs there
                self._path.parent.rmdir()
                self._path.parents[1].rmdir()
        elif self._path is not None and history and not stopped:
            self._save(module, optimizer, history)

    def _read(self) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
        """Without a checkpoint the steps are taken again, and each finds its jobs' results."""
        if self._path is None:
            return None
        remove_drafts(self._path)
        if not self._path.exists():
            return None
        if (saved := read_if_intact(self._path, KIND, VERSION)) is None:
            self._report_damage()
        return saved

    def _report_damage(self) -> None:
        self._run.tell(
            f"{self._path} is damaged, so training starts again from its first step. No finished "
            "job is paid for again."
        )

    def _begin(self, stage: str, rehearses: bool) -> None:
        self._run.begin(stage)
        if rehearses != self._rehearses:
            self._rehearses = rehearses
            self._run.note(ONLY_REHEARSED, rehearses and not self._run.usage.jobs)

    def _save(self, module: torch.nn.Module, optimizer: Any, history: list[float]) -> None:
        assert self._path is not None
        start = time.monotonic()
        header: dict[str, Any] = {
            "random_state": self._rng.bit_generator.state,
            "run": self._run.state(),
        }
        arrays: dict[str, Any] = {f"module.{name}": v for name, v in module.state_dict().items()}
        arrays |= {f"moments.{name}": values for name, values in moments_of(optimizer).items()}
        if self._trajectory is not None:
            arrays["trajectory"], header["stride"] = self._trajectory.state()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_archive(self._path, KIND, VERSION, header, arrays | {"history": np.array(history)})
        self._due = start + _PAUSE_FACTOR * (time.monotonic() - start)
