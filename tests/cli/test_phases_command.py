from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pl_qtsne import QuantumTSNE, datasets, find_phases


def test_the_files_hold_what_find_phases_returns(run):
    states, fields = datasets.ising_chain(5, np.linspace(0.1, 2, 20))
    np.savez("chain.npz", states=states.vectors, h=fields)
    output = run("phases chain.npz --parameters h --no-map --out out")
    phases = find_phases(states, fields.rename("h"))
    assert str(phases) in output
    assert pd.read_csv("out/phases.csv")["phase"].tolist() == phases.labels.tolist()
    expected = np.c_[phases.boundaries, phases.boundary_errors]
    np.testing.assert_allclose(pd.read_csv("out/boundaries.csv")[["h", "h_error"]], expected)
    names = [each.name for each in phases.order_parameters]
    assert pd.read_csv("out/order_parameters.csv")["name"].tolist() == names
    assert Path("out/phases.png").read_bytes().startswith(b"\x89PNG")
    assert "already holds" in run("phases chain.npz --parameters h --out out", code=1)


def test_a_table_keeps_its_rows_and_its_other_labels(run):
    t = np.arange(30)
    frame = pd.DataFrame({"T": t, "m": (t < 12) + 0.001 * t, "e": 0.01 * t**0.9, "run": "=a"})
    frame.loc[3, "m"] = np.nan
    frame.to_csv("scan.csv", index=False)
    run("phases scan.csv --parameters T --label run --no-map --out out")
    written = pd.read_csv("out/phases.csv")
    assert written["phase"].fillna(-1).tolist() == [0, 0, 0, -1] + [0] * 8 + [1] * 18
    assert set(written["run"]) == {"'=a"}
    assert pd.read_csv("out/boundaries.csv")["T"].item() == pytest.approx(11.5)
    assert "--parameters T,e" in run("phases scan.csv --parameters T e --out other", code=1)
    assert "must hold numbers" in run("phases scan.csv --parameters run --out other", code=1)


def test_unit_rows_are_a_table_if_the_user_says_so(run):
    np.savez("rows.npz", rows=np.eye(2)[np.arange(20) // 10], t=np.arange(20))
    assert "2 phases" in run("phases rows.npz --holds table --parameters t --no-map --out out")


@pytest.mark.slow
def test_the_report_and_the_map_are_written_by_default(run):
    assert "Boundary at field" in run("phases ising --out out")
    assert list(pd.read_csv("out/phases.csv")) == ["x", "y", "phase", "field"]
    written = pd.read_csv("out/phases.csv")[["x", "y"]]
    np.testing.assert_allclose(QuantumTSNE.load("out/model.npz").embedding_, written, atol=1e-4)
    assert "uniform ZZ correlator" in Path("out/report.html").read_text(encoding="utf-8")
