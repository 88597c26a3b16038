import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from qiskit_ibm_runtime.accounts import account, management
from qiskit_ibm_runtime.api.session import RetrySession

from pl_qtsne import QuantumTSNE
from pl_qtsne.backends.config import load_config
from pl_qtsne.backends.ibm import client, jobs
from pl_qtsne.runs import run

STAND_IN = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("stand_in.py"))))


@pytest.fixture(scope="session")
def stand_in():
    """The names in stand_in.py."""
    return STAND_IN


@pytest.fixture(autouse=True)
def no_way_out(offline, monkeypatch, tmp_path):
    """No test here sees the user's accounts."""
    monkeypatch.setattr(management, "_DEFAULT_ACCOUNT_CONFIG_JSON_FILE", str(tmp_path / "none"))
    for name in ("TOKEN", "URL", "INSTANCE", "CHANNEL"):
        monkeypatch.delenv(f"QISKIT_IBM_{name}", raising=False)


@pytest.fixture
def new_service(monkeypatch, mortal_writes):
    """Puts a fresh stand-in under IBM's client. Files are written at its mercy too."""
    monkeypatch.setenv("QISKIT_IBM_TOKEN", STAND_IN.TOKEN)
    monkeypatch.setenv("QISKIT_IBM_URL", "https://stand-in.invalid")
    monkeypatch.setenv("QISKIT_IBM_CHANNEL", "ibm_quantum_platform")

    def install():
        ibm = STAND_IN.StandIn()
        mortal_writes(ibm, STAND_IN.Killed)
        monkeypatch.setattr(RetrySession, "request", lambda *a, **k: ibm.request(*a, **k))
        listed = lambda _: [instance | {"tags": []} for instance in ibm.instances]  # noqa: E731
        monkeypatch.setattr(
            getattr(account, "CloudAccount", account.Account), "list_instances", listed
        )
        for module in (client, jobs, run):
            monkeypatch.setattr(module, "time", ibm)
        return ibm

    return install


@pytest.fixture
def ibm(new_service):
    return new_service()


@pytest.fixture(scope="session")
def qpu():
    """The Open plan's config for the stand-in's backend, with other keys if they are given."""
    config = load_config("ibm_open_plan").changed(backend=STAND_IN.BACKEND)
    return config.changed(mitigation={"calibration_shots": 256}).changed


@pytest.fixture
def model(qpu, tmp_path):
    """Makes a small model, whose fit is one calibration, three steps and a readout: 8 jobs."""

    def make(folder="run", **keywords):
        settings = {"device": qpu(), "shots": 64, "budget": 1000, "max_iter": 3, "n_layers": 1}
        settings |= {"random_state": 0, "verbose": False, "strategy": "textbook"}
        return QuantumTSNE(run_dir=folder and tmp_path / folder, **settings | keywords)

    return make


@pytest.fixture(params=["textbook", pytest.param("auto", marks=pytest.mark.slow)])
def strategy(request):
    """Keywords for `model`. The default's 4 jobs are a calibration, two steps and a readout."""
    return {"strategy": request.param, "max_iter": 10 if request.param == "auto" else 3}


@pytest.fixture(scope="session")
def weights():
    return lambda model: np.concatenate([v.ravel() for v in model.module_.state_dict().values()])
