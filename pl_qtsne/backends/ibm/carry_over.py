"""A call that was given up and is made again with fewer shots keeps the rows that were paid for."""

from collections.abc import Iterator

import numpy as np

from pl_qtsne.backends.cost import JobSplitter
from pl_qtsne.backends.ibm.jobs import JobManager
from pl_qtsne.backends.pubs import Counts
from pl_qtsne.runs.run import PaidRun

Span = tuple[int, int]


def paid_rows(
    work: JobSplitter, run: PaidRun, manager: JobManager, suffix: str
) -> dict[Span, list[Counts]]:
    """Counts for spans of `work`, thinned from those of the last call that it replaces.

    Args:
        suffix: That of the calibration, which the two calls must share.
    """
    shots = {pub.shots for pub in work.pubs}
    if len(shots) != 1 or not (replaced := list(_with_more_shots(work, run))):
        return {}
    (call, former, n_executions), (wanted,) = replaced[-1], shots
    spans = run.spans(call, ("done",))
    is_whole = sum(last - first for first, last in spans) == n_executions
    if is_whole or "".join(call.partition(".c")[1:]) != suffix:
        return {}
    found, rng = {}, np.random.default_rng(0)
    for first, last in spans:
        span = first // former * wanted, last // former * wanted
        if first % former == last % former == 0 and (
            stored := manager.stored(f"{call}_{first}-{last}")
        ):
            found[span] = [_thinned(counts, former, wanted, rng) for counts in stored]
    return found


def _with_more_shots(work: JobSplitter, run: PaidRun) -> Iterator[tuple[str, int, int]]:
    """The key, a row's shots and the executions of each call with these rows and more shots."""
    own = np.reshape(work.signature(), (-1, 4))
    for id, call in run.journal.table("call").items():
        if call["run"] == run.id and len(call["signature"]) == own.size:
            other = np.reshape(call["signature"], own.shape)
            is_same = np.allclose(np.delete(other, 1, 1), np.delete(own, 1, 1), 1e-9, 1e-6)
            if is_same and other[:, 1].min() == other[:, 1].max() > own[0, 1]:
                yield id.partition("/")[2], int(other[0, 1]), call["cuts"][-1]


def _thinned(counts: Counts, shots: int, wanted: int, rng: np.random.Generator) -> Counts:
    """`wanted` of each row's `shots`, drawn without replacement."""
    order = np.argsort(counts.rows, kind="stable")
    entries = np.repeat(order, counts.tallies[order]).reshape(-1, shots)
    kept, tallies = np.unique(rng.permuted(entries, axis=1)[:, :wanted], return_counts=True)
    return Counts(counts.rows[kept], counts.outcomes[kept], tallies)
