import pytest
from typer.testing import CliRunner

from pl_qtsne.cli.app import app


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    """Run a command, check its exit code, and return its output."""

    def run(command, code=0):
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run
