"""What an estimator and its clones have spent under their caps, where they have no `run_dir`."""

import secrets
from dataclasses import asdict
from pathlib import Path

from pl_qtsne.runs.journal import Journal, Record
from pl_qtsne.runs.usage import Usage


class Spending:
    """The paid runs and the simulated usage. Copies made after `share` see each other's additions.

    Attributes:
        shared: The journal of what was added after `share`. Hold its `turn` to add to it.
    """

    def __init__(self) -> None:
        self.shared: Journal | None = None
        self._journals: dict[str, Journal] = {}  # by run id
        self._simulated = Usage()

    def share(self, root: Path) -> None:
        """Keep further spending in a folder under `root`, which is made on first use."""
        self.shared = self.shared or Journal(root / f"clones-{secrets.token_hex(8)}")

    def add_paid(self, id: str, journal: Journal) -> None:
        """Count a paid run, before it spends anything."""
        self._journals[id] = journal
        if self.shared is not None:
            self.shared.put("paid", id, folder=str(journal.folder))

    def add_simulated(self, usage: Usage) -> None:
        if self.shared is None:
            self._simulated += usage
        else:
            self.shared.put("simulated", secrets.token_hex(8), usage=asdict(usage))

    def journals(self) -> dict[str, Journal]:
        """The journal of each paid run, by the run's id."""
        for id, run in self._table("paid").items():
            self._journals.setdefault(id, Journal(Path(run["folder"])))
        return self._journals

    def simulated(self) -> Usage:
        shared = (Usage(**run["usage"]) for run in self._table("simulated").values())
        return sum(shared, self._simulated)

    def _table(self, name: str) -> dict[str, Record]:
        return {} if self.shared is None else self.shared.table(name)
