import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from pl_qtsne import QuantumTSNE
from pl_qtsne.cli.app import app

pytestmark = pytest.mark.filterwarnings(
    "ignore::pl_qtsne.errors.ShotNoiseWarning", "ignore:The RuntimeOptions"
)
SMALL = "rows.csv --layers 1 --steps 2 --shots 32"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch, rows, stand_in):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(rows, columns=["a", "b"]).to_csv("rows.csv", index=False)
    Path("qpu.toml").write_text(f'backend = "{stand_in.BACKEND}"')


def run(command, code=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def test_devices_lists_configs_and_plugins():
    output = run("devices")
    assert all(name in output for name in ("fake_fez", "ibm_open_plan", "qtsne.qiskit"))


def test_plan_takes_embeds_options_and_writes_nothing(rows):
    output = run(f"plan {SMALL} --device fake_manila --out out --budget 1", 1)
    plan = QuantumTSNE(n_layers=1, max_iter=2, shots=32, device="fake_manila", budget=1).plan(rows)
    assert re.search(
        rf"Circuits +{plan.circuits:,}\n +Shots +{plan.shots:,}\n +Jobs +{plan.jobs}\n", output
    )
    assert "exceeds the budget of 1 " in output and not Path("out").exists()
    rows_read = 2 * (64 + 64) + 8 * (150 + 64) + 150  # on the free map, on the KL, and at the end
    assert re.search(rf"Circuits +{rows_read:,}\n +Shots +0\n", run("plan iris --steps 10"))


@pytest.mark.parametrize(("key", "enough"), [("budget", 100), ("max_shots", 10**6)])
def test_plan_fails_over_a_cap_of_the_options_or_the_config(key, enough):
    plan, option = f"plan {SMALL} --device own.toml", f"--{key.replace('_', '-')}"
    Path("own.toml").write_text('backend = "fake_manila"')
    assert "That " not in run(plan)
    Path("own.toml").write_text(f'backend = "fake_manila"\n{key} = 1')
    assert "exceeds" in run(plan, 1) and "is within" in run(f"{plan} {option} {enough}")


def test_transform_takes_the_calibration_in_the_models_folder(ibm, model, rows):
    model("fit", device="qpu.toml", max_iter=0).fit(rows).save("fit/model.npz")
    before = len(ibm.jobs)
    run("transform fit rows.csv --device qpu.toml --out placed --budget 5")
    assert [job.work[1] for job in ibm.completed[before:]] == ["start.0"]


@pytest.mark.slow
def test_embed_on_a_qpu_stops_plainly_and_carries_on(ibm):
    command = f"embed {SMALL} --device qpu.toml --out out --strategy textbook"
    assert "Set a budget" in run(command, 1) and not Path("out").exists()
    ibm.faults = {4: "user error"}
    assert "Error: Job step1" in run(f"{command} --budget 60", 1)
    assert "Used 260 circuits" in run(f"{command} --budget 60")
    assert len(ibm.completed) == 6 and Path("out/layout.png").exists()
    placing = "transform out rows.csv --device qpu.toml --out out --overwrite"
    assert "left of the budget" in run(f"{placing} --budget {ibm.billed + 1}", 1)
    run(f"{placing} --budget 60")
    assert len(ibm.completed) == 7


@pytest.mark.slow
def test_a_killed_command_carries_on_with_the_seed_that_it_drew():
    command = "embed rows.csv --layers 1 --steps 300 --shots 32 --device fake_manila"
    program = [sys.executable, "-c", "from pl_qtsne.cli.app import app; app()", *command.split()]
    with subprocess.Popen([*program, "--out", "out"], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(Path("out").glob("runs/*/checkpoint.npz")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    output = run(f"{command} --out out")
    assert "Carrying on after step" in output
    run(f"{command} --out calm --seed {re.search(r'--seed ([0-9]+)', output)[1]}")
    assert Path("out/embedding.csv").read_text() == Path("calm/embedding.csv").read_text()


@pytest.mark.parametrize(
    ("command", "last_file"),
    [
        pytest.param(f"embed {SMALL}", "map.png", marks=pytest.mark.slow),
        ("transform model.npz rows.csv", "map.png"),
        pytest.param("seriate circuits --redraws 0", "seriation.png", marks=pytest.mark.slow),
    ],
)
def test_a_command_that_is_cut_off_while_writing_pays_nothing_again(
    command, last_file, ibm, rows, stand_in, monkeypatch
):
    QuantumTSNE(n_layers=1, max_iter=1, random_state=0).fit(rows).save("model.npz")
    Path("circuits").mkdir()
    for k in range(2):
        gates = f"qreg q[3]; ry({k + 1}) q[0]; cx q[0], q[2];"
        Path(f"circuits/{k}.qasm").write_text(f'OPENQASM 2.0; include "qelib1.inc"; {gates}')
    command, replace = f"{command} --device qpu.toml --out out --budget", Path.replace

    def die_at_the_last_file(draft, target):
        if target.name == last_file:
            raise stand_in.Killed
        return replace(draft, target)

    with monkeypatch.context() as patch, pytest.raises(stand_in.Killed):
        patch.setattr(Path, "replace", die_at_the_last_file)
        run(f"{command} 100")
    n_paid = ibm.n_posts
    run(f"{command} 101")
    assert ibm.n_posts == n_paid > 0 and Path("out", last_file).exists()
    assert "--overwrite" in run(f"{command} 101", 1)
    if "embed" not in command:  # a finished readout is measured afresh
        run(f"{command} 200 --overwrite")
        assert ibm.n_posts == 2 * n_paid - ("transform" in command)  # it has a calibration
