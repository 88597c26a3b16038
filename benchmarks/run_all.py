"""Run every benchmark that a page of the manual names, and write its tables into that page.

A page names one with `<!-- run: SCRIPT ARGUMENTS -->`, and its tables stand between that line and
`<!-- end -->`. `{peers}` and `{data}` in the arguments stand for the options of those names. A
benchmark is left as it is if one of them is missing. `make benchmarks` installs the peers first.
"""

import argparse
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"<!-- run: (.*?) -->\n.*?<!-- end -->", re.DOTALL)


def tables_of(command: str, places: dict[str, str], scripts: Path) -> str:
    script, *arguments = (part.format(**places) for part in shlex.split(command))
    job = [sys.executable, scripts / script, *arguments]
    return subprocess.run(job, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def write(page: Path, command: str, tables: str) -> None:
    """Replace one block. The page is read again, since another run may have changed it."""
    caption = f"`python benchmarks/{command}`"
    block = f"<!-- run: {command} -->\n{caption}\n\n{tables}\n<!-- end -->"
    with FileLock(page.with_suffix(".lock")):
        text = page.read_text("utf-8")
        page.write_text(BLOCK.sub(lambda m: block if m[1] == command else m[0], text), "utf-8")


def run(pages: list[Path], chosen: list[str], places: dict[str, str], scripts: Path) -> list[str]:
    """Run the commands that start with one of `chosen`, or all. Return those that failed."""
    failed = []
    for page in pages:
        for command in BLOCK.findall(page.read_text("utf-8")):
            if chosen and not command.startswith(tuple(chosen)):
                continue
            if missing := set(re.findall(r"{(\w+)}", command)) - set(places):
                print(f"{command}: left as it is, without --{missing.pop()}", flush=True)
                continue
            start = time.perf_counter()
            try:
                write(page, command, tables_of(command, places, scripts))
            except subprocess.CalledProcessError:
                failed.append(command)
            print(f"{command}: {time.perf_counter() - start:.0f} s", flush=True)
    return failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chosen", nargs="*", help="the starts of the commands to run")
    parser.add_argument("--peers", help="a folder with an environment for each peer")
    parser.add_argument("--data", help="the folder of the measured data")
    options = vars(parser.parse_args())
    given = {name: options[name] for name in ("peers", "data") if options[name]}
    pages = sorted(ROOT.glob("docs/*.md"))
    if failures := run(pages, options["chosen"], given, ROOT / "benchmarks"):
        sys.exit(f"Failed: {', '.join(failures)}")
