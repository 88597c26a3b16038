import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from pl_qtsne import QuantumTSNE

MOCKS = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("mocks.py"))))


@pytest.fixture(scope="session")
def mocks():
    """The names in mocks.py."""
    return MOCKS


@pytest.fixture
def service():
    return MOCKS.Service()


@pytest.fixture(autouse=True)
def no_way_out(offline):
    """For every test here."""


@pytest.fixture
def model():
    """Makes a small model with the default strategy."""

    def make(device, **keywords):
        settings = {"shots": 64, "max_iter": 4, "n_layers": 1, "random_state": 0, "verbose": False}
        return QuantumTSNE(device=device, **settings | keywords)

    return make
