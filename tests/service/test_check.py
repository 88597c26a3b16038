"""`pl-qtsne check`: what it finds on healthy and on faulty chips, and what plans make of it."""

import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from pl_qtsne.backends.checks import recent_check
from pl_qtsne.backends.fake.local import LocalPubRunner
from pl_qtsne.backends.pubs import Counts
from pl_qtsne.cli.app import app
from pl_qtsne.errors import FileFormatError

pytestmark = pytest.mark.filterwarnings("ignore:The (RuntimeOptions|ParameterVector)")
SAMPLE = Path(__file__).with_name("check_v1.json")


@pytest.fixture
def check(tmp_path, stand_in):
    (tmp_path / "qpu.toml").write_text(f'backend = "{stand_in.BACKEND}"')

    def run(device=tmp_path / "qpu.toml", budget=("--budget", "10"), code=0):
        command = ["check", "--device", str(device), *budget]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run


@pytest.fixture
def tamper(monkeypatch):
    """Changes the bits of every local Pub that has angles, by `change(bits, pub)`."""
    run, rng = LocalPubRunner.run, np.random.default_rng(0)

    def install(change):
        def changed(counts, pub):
            each = np.repeat(np.arange(len(counts.rows)), counts.tallies)
            bits = change(counts.bits(pub.circuit.num_clbits)[each], rng)
            packed = np.packbits(bits, axis=1, bitorder="little")[:, ::-1]
            return Counts(counts.rows[each], packed, np.ones_like(each))

        def tampered(self, pubs):
            results = zip(run(self, pubs), pubs, strict=True)
            return [changed(c, pub) if pub.values.size else c for c, pub in results]

        monkeypatch.setattr(LocalPubRunner, "run", tampered)

    return install


@pytest.mark.parametrize("rep_delay", [250, pytest.param(4000, marks=pytest.mark.slow)])
def test_a_healthy_qpu_takes_one_job(rep_delay, check, ibm, stand_in):
    ibm.rep_delays[stand_in.BACKEND] = rep_delay
    assert "Set a budget" in check(budget=(), code=1) and not ibm.n_requests
    said = check()
    assert len(ibm.jobs) == 1 and ibm.billed <= 10
    assert "Right." in said and "The calibration holds" in said and f"{ibm.billed} s were" in said
    assert recent_check(stand_in.BACKEND).error_factor == 1


@pytest.mark.parametrize("dearer", [{"slowness": 3}, {"row_seconds": 0.024}])
def test_later_plans_take_the_costs_that_it_measured(dearer, check, ibm, model, rows):
    vars(ibm).update(dearer)
    fit = model(strategy="scratch", shots=4096, max_iter=2)
    before = fit.plan(rows)
    assert "Plans will count" in check()
    after, paid = fit.plan(rows), ibm.billed
    assert "1 bill of ibm_manila" in str(after) and "its check of" in str(after)
    fit.fit(rows)
    real = ibm.billed - paid
    assert before.qpu_seconds < 0.9 * real and after.qpu_seconds == pytest.approx(real, rel=0.15)


def test_later_plans_take_the_errors_that_it_measured(check, tamper, model, rows):
    plan = model(device="fake_manila").plan
    before = plan(rows).signal
    tamper(lambda bits, rng: bits ^ (rng.random(bits.shape) < 0.1))
    assert "worse than it says" in check("fake_manila")
    found = recent_check("fake_manila")
    assert found.signal == pytest.approx(0.8 * found.predicted_signal, abs=0.04)
    assert plan(rows).signal == pytest.approx(before**found.error_factor, abs=0.005)
    assert found.error_factor > 1.5


def test_reversed_bits_are_found(check, tamper):
    tamper(lambda bits, _: bits[:, ::-1])
    assert "Reversed" in check("fake_manila", code=1)


@pytest.mark.slow
def test_crosstalk_is_found_only_where_there_is_some(check, tamper):
    said = check("fake_fez")
    assert "No crosstalk" in said and "The calibration holds" in said
    width = 4 * len(recent_check("fake_fez").copies)
    tamper(lambda bits, rng: bits ^ (rng.random(bits.shape) < 0.05 * (bits.shape[1] == width)))
    assert "disturb each other" in check("fake_fez")


def test_a_device_without_a_calibration_is_refused(check):
    assert "Give a hardware config" in check("default.qubit", code=1)


def test_a_stored_check_opens_until_it_is_old_and_a_newer_one_is_refused(check, tmp_path):
    check("aer")
    path = tmp_path / "default" / "checks" / "aer_simulator.json"
    fresh, sample = json.loads(path.read_text()), json.loads(SAMPLE.read_text())
    path.write_text(json.dumps(sample | {"time": fresh["time"]}))
    assert recent_check("aer_simulator").bill.seconds == sample["bill"][3]
    path.write_text(json.dumps(sample | {"time": "2020-01-01T00:00:00Z"}))
    assert recent_check("aer_simulator") is None
    for text, cause in (json.dumps(fresh | {"format_version": 2}), "Upgrade"), ("{", "damaged"):
        path.write_text(text)
        with pytest.raises(FileFormatError, match=cause):
            recent_check("aer_simulator")
