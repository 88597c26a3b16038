"""The project as a new user meets it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text()
]

pytestmark = pytest.mark.slow


def python(*arguments, cwd, **environment):
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env=os.environ | {"MPLBACKEND": "agg"} | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-5000:]
    return result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    examples = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    python("-c", "\n".join(examples), cwd=tmp_path)


def test_the_wheel_runs_the_main_job(tmp_path):
    site = tmp_path / "site"
    python("-m", "pip", "install", "--quiet", "--no-deps", "--target", site, ROOT, cwd=tmp_path)
    where = python("-c", "import pl_qtsne; print(pl_qtsne.__file__)", cwd=tmp_path, PYTHONPATH=site)
    assert Path(where.strip()).is_relative_to(site)
    python(site / "bin/pl-qtsne", "embed", "iris", "--out", "out", cwd=tmp_path, PYTHONPATH=site)
    written = {file.name for file in (tmp_path / "out").iterdir()}
    assert written == {
        "embedding.csv",
        "map.png",
        "model.npz",
        "report.html",
        "journal.log",
        ".lock",
    }
