from pl_qtsne.backends.config import shipped_configs
from pl_qtsne.cli.devices_job import list_devices


def test_every_config_and_plugin_is_listed(capsys):
    list_devices()
    first_words = {line.split()[0] for line in capsys.readouterr().out.split("\n") if line.strip()}
    assert {*shipped_configs(), "qtsne.qubit", "qtsne.qiskit", "default.qubit"} <= first_words
