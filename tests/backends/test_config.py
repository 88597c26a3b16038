import os
import subprocess
import sys
import tomllib
import traceback
from pathlib import Path

import pytest

from pl_qtsne.backends.config import load_config, names_a_config, shipped_configs
from pl_qtsne.errors import FileFormatError, InputError

SAMPLE = Path(__file__).with_name("config_v1.toml")


def test_the_shipped_configs_set_everything_but_a_budget_and_an_instance():
    names = {"aer", "fake_manila", "fake_torino", "fake_fez", "ibm_open_plan", "ibm_paid"}
    assert names <= set(shipped_configs())
    for name, path in shipped_configs().items():
        written, config = tomllib.loads(path.read_text()), load_config(name)
        assert {"backend", "shots", "mode", "transpilation", "mitigation", "limits"} <= set(written)
        assert (config.budget, config.instance) == (None, None)
        assert config.is_local != name.startswith("ibm_")
        assert config.mitigation.readout == (name not in ("aer", "fake_ion"))


@pytest.mark.slow
def test_the_wheel_holds_the_configs(tmp_path):
    install = ["-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path, SAMPLE.parents[2]]
    subprocess.run([sys.executable, *install], check=True, capture_output=True)
    program = (
        "from pl_qtsne.backends.config import *; print(*shipped_configs().values(), sep='\\n')"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
    )
    paths = [Path(line) for line in printed.decode().splitlines()]
    assert [path.stem for path in paths] == list(shipped_configs())
    assert all(path.is_relative_to(tmp_path) for path in paths)


@pytest.mark.parametrize("path", [SAMPLE.with_name(f"config_v{k}.toml") for k in (1, 2, 3)])
def test_each_format_still_opens(path):
    written, read = tomllib.loads(path.read_text()), load_config(path).model_dump()
    assert read["packing"] == written.get("packing", load_config("fake_fez").packing.model_dump())
    assert read["prices"] == written.get("prices", {"shot": 0, "task": 0, "currency": "USD"})
    assert read["max_shots"] == written.get("max_shots")
    for key, value in written.items():
        assert value.items() <= read[key].items() if isinstance(value, dict) else value == read[key]


def test_twirling_and_decoupling_are_options_that_ibms_sampler_takes():
    from qiskit_ibm_runtime.options import SamplerOptions

    options = SamplerOptions(**load_config(SAMPLE).sampler_options())
    assert options.twirling.enable_gates is True
    assert options.dynamical_decoupling.enable is True
    assert options.dynamical_decoupling.sequence_type == "XY4"
    plain = SamplerOptions(**load_config("ibm_paid").sampler_options())
    assert (plain.twirling.enable_gates, plain.dynamical_decoupling.enable) == (False, False)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("shot = 5", "shot is unknown. Did you mean shots"),
        ("shots = 0", "shots must be greater than or equal to 1, but it is 0"),
        ("shots = '5'", "shots must be a valid integer"),
        ("budget = inf", "budget must be a finite number"),
        ("max_shots = 0", "max_shots must be greater than or equal to 1"),
        ("[prices]\nshot = -1", "prices.shot must be greater than or equal to 0"),
        ("budget = -1", "budget must be greater than 0"),
        ("mode = 'session'", "Open plan has no sessions"),
        ("[mitigation]\nzne_scales = [1, 2]", "odd numbers"),
        ("[mitigation]\nreadout = 'no'", "mitigation.readout must be a valid boolean"),
        ("[transpilation]\nlayout = [1, 1]", "each qubit once"),
        ("[transpilation]\nlayout = 'good'", "must be 'best' or 'trivial'"),
        ("format_version = 4", "Upgrade pl_qtsne"),
        ("shots = ", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path, lines, message):
    (tmp_path / "own.toml").write_text(f"backend = 'ibm_fez'\n{lines}")
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "own.toml")


@pytest.mark.parametrize(
    "key", ["token", "QISKIT_IBM_TOKEN", "limits.api_key", "options.api_key", "account.token"]
)
def test_a_token_is_refused_and_never_shown(tmp_path, key):
    (tmp_path / "own.toml").write_text(f"backend = 'ibm_fez'\n{key} = 'made-up-" + "4711'")
    with pytest.raises(InputError) as refusal:
        load_config(str(tmp_path / "own.toml"))
    assert "up-4711" not in "".join(traceback.format_exception(refusal.value))
    assert refusal.value.__context__ is None
    assert key == "account.token" or "never holds a token" in str(refusal.value)


def test_names_and_paths(tmp_path):
    assert all(map(names_a_config, ["aer", "own.toml", tmp_path, load_config("aer")]))
    assert not any(map(names_a_config, ["default.qubit", "qiskit.aer", None]))
    with pytest.raises(InputError, match="Did you mean 'fake_fez'"):
        load_config("fakefez")
    (tmp_path / "binary.toml").write_bytes(b"\xff\xfe\x00")
    with pytest.raises(FileFormatError, match="not valid TOML"):
        load_config(tmp_path / "binary.toml")


def test_a_change_keeps_the_rest_of_its_section():
    changed = load_config(SAMPLE).changed(mitigation={"readout": True}, shots=7)
    assert (changed.mitigation.readout, changed.shots) == (True, 7)
    assert changed.mitigation.zne_scales == [1, 3, 5]


def test_a_cap_that_was_appended_to_a_section_is_sent_to_the_top(tmp_path):
    (path := tmp_path / "own.toml").write_text('backend = "aer"\n[prices]\nmax_shots = 100\n')
    with pytest.raises(InputError, match="max_shots belongs above the first"):
        load_config(path)
