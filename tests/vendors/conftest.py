import runpy
import socket
from pathlib import Path
from types import SimpleNamespace

import numpy as np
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
def no_way_out(monkeypatch, tmp_path):
    """No test here opens a connection, or sees another's run folders."""

    def refuse(*_, **__):
        raise AssertionError("A test tried to use the network.")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setenv("PL_QTSNE_RUNS", str(tmp_path / "default"))


@pytest.fixture(scope="session")
def rows():
    return np.random.default_rng(0).normal(size=(6, 2))


@pytest.fixture
def model():
    """Makes a small model with the default strategy."""

    def make(device, **keywords):
        settings = {"shots": 64, "max_iter": 4, "n_layers": 1, "random_state": 0, "verbose": False}
        return QuantumTSNE(device=device, **settings | keywords)

    return make
