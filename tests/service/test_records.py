"""The journal, the fingerprint, the cutting of jobs, and a run folder of format 1."""

import json
import shutil
import zlib
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from pl_qtsne import QuantumTSNE
from pl_qtsne.backends.config import Config
from pl_qtsne.backends.cost import JobSplitter, QPUCostModel
from pl_qtsne.backends.fake.backends import local_backend
from pl_qtsne.backends.pubs import Pub
from pl_qtsne.errors import FileFormatError, TooLargeError
from pl_qtsne.runs.journal import Journal
from pl_qtsne.runs.ledger import fingerprint

SAMPLE = Path(__file__).with_name("run_v1")


def test_a_journal_cut_at_any_byte_keeps_its_whole_lines_and_can_go_on(tmp_path):
    path = tmp_path / "journal.log"
    Journal(tmp_path).put("job", "a", state="sent", limit=3)
    first = path.stat().st_size
    Journal(tmp_path).put("job", "a", state="done")
    whole = path.read_bytes()
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        Journal(tmp_path).put("job", "b", state="sent")
        state = "done" if size >= len(whole) - 1 else "sent"
        kept = {"a": {"state": state, "limit": 3}} if size >= first - 1 else {}
        assert Journal(tmp_path).table("job") == kept | {"b": {"state": "sent"}}


def test_a_journal_of_a_newer_release_is_refused(tmp_path):
    line = json.dumps({"version": 2}).encode()
    (tmp_path / "journal.log").write_bytes(b"%08x %s\n" % (zlib.crc32(line), line))
    with pytest.raises(FileFormatError, match="Upgrade"):
        Journal(tmp_path).table("job")


def test_fingerprints_tell_values_apart_but_not_their_spelling():
    different = [[1, 23], [12, 3], [[1], 23], ["1", 23], np.eye(2), np.eye(2).ravel(), None, 1.5]
    assert len(set(map(fingerprint, different))) == len(different)
    assert fingerprint({"a": 30, "b": (1,)}) == fingerprint({"b": [np.int64(1)], "a": 30.0})
    assert fingerprint(np.eye(3, 2)) == fingerprint(np.asfortranarray(np.eye(3, 2)))


def workload(shapes, **limits):
    circuit = QuantumCircuit(1, 1)
    circuit.sx(0), circuit.rz(Parameter("t"), 0), circuit.measure(0, 0)
    cost_model = QPUCostModel(
        local_backend("fake_manila").target, Config(backend="aer").changed(limits=limits)
    )
    return JobSplitter([Pub(circuit, np.zeros((n, 1)), shots) for n, shots in shapes], cost_model)


@given(
    st.lists(st.tuples(st.integers(1, 30), st.sampled_from([1, 7, 100, 333])), min_size=1),
    st.integers(50, 2000),
)
def test_jobs_hold_every_shot_once_within_the_limit_and_are_few(shapes, limit):
    work = workload(shapes, executions_per_job=limit)
    shots_of_rows = [np.zeros(n, dtype=int) for n, _ in shapes]
    for first, last in pairwise(work.cuts()):
        pieces = list(work.pieces(first, last))
        assert work.usage(first, last).shots == last - first <= limit
        assert len({piece.shots for piece in pieces}) == 1
        for pub, rows, shots in pieces:
            shots_of_rows[pub][rows] += shots
    assert [rows.tolist() for rows in shots_of_rows] == [[shots] * n for n, shots in shapes]
    fewest = 0
    for shots in {shots for _, shots in shapes}:
        n_rows = sum(n for n, own in shapes if own == shots)
        fewest += -(-n_rows // (limit // shots)) if shots <= limit else n_rows * -(-shots // limit)
    assert work.total().jobs == fewest


def test_the_formula_and_the_other_limits():
    target = local_backend("fake_manila").target
    length = target["sx"][0,].duration + target["measure"][0,].duration
    seconds = 2 + 3000 * 0.001 + 3e6 * (260e-6 + length)
    assert workload([(3000, 1000)]).total().qpu_seconds == np.ceil(seconds) > seconds
    assert workload([(10_000, 1024)]).total().jobs == 2
    assert workload([(10, 1)], instructions_per_qubit=63 * 4).total().jobs == 3
    work = workload([(100, 1000)], job_seconds=10)
    assert max(work.usage(*job).qpu_seconds for job in pairwise(work.cuts())) <= 10
    with pytest.raises(TooLargeError, match="does not fit into one job"):
        workload([(1, 1)], instructions_per_qubit=10).cuts()


@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning", "ignore:The RuntimeOptions")
def test_a_run_that_release_0_3_0_began_is_carried_on(ibm, qpu, rows, tmp_path):
    """The sample is of the paper's model, packed, and was killed after the job of step 1.

    The expected values are those with which release 0.3.0 finishes it.
    """
    shutil.copytree(SAMPLE.with_name("run_v1_paper"), tmp_path / "run")
    settings = {"shots": 64, "budget": 1000, "max_iter": 4, "strategy": "scratch", "verbose": False}
    fitted = QuantumTSNE.paper(
        2, 5.0, n_components=1, device=qpu(), run_dir=tmp_path / "run", **settings
    ).fit(rows)
    assert [job.work[1] for job in ibm.completed] == ["step2.0", "step3.0", "end4.0"]
    np.testing.assert_allclose(
        fitted.history_, [1.33058887, 1.14988319, 1.1635422, 0.85012676], atol=1e-7
    )


@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning", "ignore:The RuntimeOptions")
@pytest.mark.parametrize(
    ("sample", "max_iter", "strategy"),
    [("run_v1", 2, "auto"), ("run_v1", 2, "textbook"), ("run_v1_packed", 4, "scratch")],
)
def test_a_run_of_an_earlier_default_model_names_its_release_and_keeps_its_bills(
    sample, max_iter, strategy, ibm, model, rows, tmp_path
):
    shutil.copytree(SAMPLE.with_name(sample), tmp_path / "run")
    default = model(random_state=None, max_iter=max_iter, strategy=strategy)
    with pytest.raises(FileFormatError, match=r"nothing was sent.*pl_qtsne 0\.3\.0"):
        default.fit(rows)
    before = default.spent_.qpu_seconds
    assert before > 5 and not ibm.jobs
    assert default.fit(rows + rows**2).spent_.qpu_seconds == pytest.approx(before + ibm.billed)


@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning", "ignore:The RuntimeOptions")
def test_a_textbook_run_of_this_release_leaves_the_default_alone(ibm, model, rows):
    model(max_iter=1, head="linear").fit(rows)
    assert model(max_iter=1, head="linear", strategy="auto").fit(rows).strategy_ == "warm"
