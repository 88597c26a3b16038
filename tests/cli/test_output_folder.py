"""Commands that are cut off, overwrite earlier results, or cannot write."""

import errno
import os
from pathlib import Path

import pytest

EMBED = "embed iris --layers 1 --steps 4 --seed 1 --out out"


def fill_the_disk_at(name, patch):
    fsync = os.fsync

    def fail_once_begun(descriptor):
        if any(Path().glob(f"out/**/.{name}.*")):
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    patch.setattr(os, "fsync", fail_once_begun)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (EMBED, "embedding.csv"),
        pytest.param(EMBED, "report.html", marks=pytest.mark.slow),
        pytest.param(
            "reproduce seriation --trials 1 --out out", "trials.csv", marks=pytest.mark.slow
        ),
    ],
)
def test_a_failed_write_names_its_file_and_the_same_command_finishes(
    run, command, name, monkeypatch
):
    with monkeypatch.context() as patch:
        fill_the_disk_at(name, patch)
        assert f"{Path('out', name)}: Could not be written (No space" in run(command, 1)
    other = f"{command} --seed 2"
    assert "cut off: `pl-qtsne" in run(other, 1)
    Path(f"out/.{name}.0123abcd.part").write_text("what a kill leaves")
    run(command)
    assert Path("out", name).exists()
    assert {path.name for path in Path("out").glob(".*")} <= {".lock"}
    assert "already holds" in run(command, 1)


def test_overwrite_removes_the_pictures_of_the_earlier_model(run):
    Path("out").mkdir()
    for name in ("model.npz", "layout.png", "landscape.png", "notes.txt"):
        Path("out", name).write_text("earlier")
    run(f"{EMBED} --overwrite")
    left = [path.name for path in Path("out").iterdir() if path.read_bytes() == b"earlier"]
    assert left == ["notes.txt"]


@pytest.mark.slow
def test_pictures_of_no_earlier_model_or_of_a_kept_one_stay(run):
    Path("out").mkdir()
    Path("out/landscape.png").write_text("my own")
    run(f"{EMBED} --overwrite")
    run("transform out iris --out out --overwrite")
    assert Path("out/landscape.png").read_text() == "my own" and Path("out/model.npz").exists()
    assert not Path("out/report.html").exists()  # it showed the map that was replaced
