"""The package as users install it: in a clean environment, far from the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]

WITHOUT_EXTRAS = """
import pathlib, sys
import pennylane as qp
import pl_qtsne
from pl_qtsne.cli.app import app
from typer.testing import CliRunner

package = pathlib.Path(pl_qtsne.__file__).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists()
for device in qp.device("qtsne.qubit"), qp.device("qtsne.qiskit", hardware_config="fake_manila"):
    flipped = qp.QNode(lambda: [qp.X(0), qp.expval(qp.Z(0))][1], device, shots=1000)()
    assert flipped < -0.8, (device, flipped)
for options in "--device qiskit.basicsim", "--scheduler tcp://127.0.0.1:8786":
    print(CliRunner().invoke(app, f"embed iris --out no {options}").output)
"""
ON_AER = """
import numpy as np
from pl_qtsne import QuantumTSNE, datasets

model = QuantumTSNE.load("out/model.npz").set_params(device="qiskit.aer", shots=100_000)
points = model.transform(datasets.load("iris")[0][::50])
assert np.abs(points - model.embedding_[::50]).max() < 0.05 * np.ptp(model.embedding_)
"""

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path):
    def output_of(*command):
        kept = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        result = subprocess.run(command, cwd=tmp_path, env=kept, capture_output=True, text=True)
        assert result.returncode == 0, (result.stdout + result.stderr)[-5000:]
        return result.stdout

    return output_of


@pytest.mark.parametrize(("source", "version"), [("wheel", "3.13"), ("git", "3.11")])
def test_a_clean_install_does_the_main_job(run, tmp_path, source, version):
    if source == "wheel":
        run(*UV, "build", ROOT, "--out-dir", "dist")  # from the source archive, so both are tried
        (wheel,) = tmp_path.glob("dist/*.whl")
        address = wheel.as_uri()
    elif (ROOT / ".git").exists():
        address = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy is no git repository")
    run(*UV, "venv", "--no-project", "--python", version, "env")
    install, programs = [*UV, "pip", "install", "--python", "env"], tmp_path / "env/bin"

    run(*install, "-c", ROOT / "constraints.txt", f"pl-qtsne @ {address}")
    run(programs / "pl-qtsne", "embed", "iris", "--out", "out", "--seed", "0")
    written = {file.name for file in (tmp_path / "out").iterdir()}
    assert written >= {"embedding.csv", "map.png", "model.npz", "report.html"}
    listed = run(programs / "pl-qtsne", "devices")
    assert all(config.stem in listed for config in ROOT.glob("hardware_configs/*.toml"))
    refusals = run(programs / "python", "-c", WITHOUT_EXTRAS)
    assert "pip install '.[qiskit]'" in refusals and "pip install '.[dask]'" in refusals
    run(programs / "python", "-c", ON_AER)

    # The extra takes Qiskit back to an older release.
    pins = re.sub(r"(?im)^(qiskit|ibm-).*", "", (ROOT / "constraints.txt").read_text())
    (tmp_path / "pins.txt").write_text(pins)
    run(*install, "-c", "pins.txt", f"pl-qtsne[qiskit] @ {address}")
    run(programs / "python", "-c", ON_AER)
