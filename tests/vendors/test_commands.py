"""`--max-shots`, and money in `pl-qtsne plan`."""

import numpy as np
from typer.testing import CliRunner

from pl_qtsne.cli.app import app


def test_a_plan_shows_money_and_a_command_keeps_to_max_shots(rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", rows)
    (tmp_path / "own.toml").write_text("backend = 'aer'\n[prices]\nshot = 0.5\ntask = 2")
    options = "rows.npy --device own.toml --steps 0 --layers 1 --shots 100 --max-shots 599"
    plan = CliRunner().invoke(app, f"plan {options}").output
    shots, jobs = (
        int(plan.split(name)[1].split()[0].replace(",", "")) for name in ("Shots", "Jobs")
    )
    assert f"{0.5 * shots + 2 * jobs:,.2f} USD" in plan and "exceeds the cap of 599 shots" in plan
    assert "599 are left of max_shots" in CliRunner().invoke(app, f"embed {options} --out o").output
