"""The benchmark pages are written by benchmarks/run_all.py."""

import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]
RUN_ALL = runpy.run_path(str(ROOT / "benchmarks/run_all.py"))


def test_each_block_gets_its_own_scripts_output(tmp_path):
    (tmp_path / "echo.py").write_text("import sys; print(*sys.argv[1:])")
    (tmp_path / "broken.py").write_text("print('half'); raise SystemExit(1)")
    commands = ["echo.py a\\\\1", "echo.py {peers}/b", "echo.py {data}", "broken.py"]
    page = tmp_path / "page.md"
    page.write_text("".join(f"prose\n<!-- run: {c} -->\nold\n<!-- end -->\n" for c in commands))
    assert RUN_ALL["run"]([page], [], {"peers": "here"}, tmp_path) == ["broken.py"]
    blocks = page.read_text().split("prose\n")[1:]
    assert [block.splitlines()[-2] for block in blocks] == ["a\\1", "here/b", "old", "old"]


def test_every_block_of_the_manual_has_a_script_and_a_table():
    blocks = [m for p in ROOT.glob("docs/*.md") for m in RUN_ALL["BLOCK"].finditer(p.read_text())]
    assert len(blocks) > 10
    for block in blocks:
        assert (ROOT / "benchmarks" / block[1].split()[0]).exists() and "|---|" in block[0]
