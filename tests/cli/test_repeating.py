"""The command and the script in report.html give embedding.csv again."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from pl_qtsne.cli.app import app

ODD = 'it\'s "$(a)" \\ </pre>'


def invoke(words):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output


def table():
    rows = np.random.default_rng(0).normal(size=(20, 4))
    frame = pd.DataFrame(rows, columns=["a", "b", "c", ODD]).assign(kind=["=1", "β"] * 10)
    frame.loc[3, "b"] = np.nan
    frame.assign(t=rows[:, 0] ** 2).to_csv("-my 'rows'.csv", index=False, sep=";", decimal=",")
    options = ["--exclude", ODD, "--label", "kind,t", "--path", "T", "--no-seriation"]
    return [*options, "--same-unit", "--", "-my 'rows'.csv"]


def states():
    vectors = np.random.default_rng(0).normal(size=(14, 4, 2)) @ [1, 1j]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.savez("states.npz", states=vectors, h=np.arange(14) / 7, J=np.arange(14) % 2)
    return ["states.npz", "--label", "h", "--label", "J", "--paper", "--shots", "4096"]


def samples():
    rng = np.random.default_rng(0)
    np.save("shots.npy", (rng.random((14, 50, 4)) < rng.random((14, 1, 1))).astype(np.uint8))
    return ["shots.npy"]


def on_a_chip():
    return ["--device", "fake_manila", "--budget", "100", "--layers", "1", *table()]


@pytest.mark.filterwarnings("default::pl_qtsne.errors.MapWarning")
@pytest.mark.filterwarnings("default::pl_qtsne.errors.ShotNoiseWarning")
@pytest.mark.parametrize(
    "given",
    [table, *(pytest.param(own, marks=pytest.mark.slow) for own in (states, samples, on_a_chip))],
)
def test_the_command_and_the_script_give_the_same_file(given):
    invoke(["embed", "--steps", "2", "--out", "my out", *given()])
    page, first = Path("my out/report.html").read_text(), Path("my out/embedding.csv").read_text()
    shown = dict(re.findall('<pre id="(command|python)">([^<]*)</pre>', page))
    invoke(shlex.split(html.unescape(shown["command"]))[1:])
    assert Path("my out/again/embedding.csv").read_text() == first
    exec(html.unescape(shown["python"]), {})
    assert Path("embedding.csv").read_text() == first


def test_a_path_that_follows_no_label_is_refused_before_the_fit(run):
    assert "'species' is none" in run("embed iris --out out --path species", code=1)
    assert not Path("out").exists()
