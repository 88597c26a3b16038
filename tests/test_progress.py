import io
import os
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pl_qtsne import QuantumTSNE, datasets, progress
from pl_qtsne.parallel import parallel_map
from pl_qtsne.progress import showing, tracked


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)


def lines_of(capsys):
    return re.sub(r", \d+ s", "", capsys.readouterr().err).splitlines()


def test_a_short_step_shows_nothing_unless_asked(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 600)
    with showing("Outer", True), showing("Inner"):
        assert list(tracked("ab", "Letters", 2)) == ["a", "b"]
    assert lines_of(capsys) == ["Outer"]


def test_a_step_appears_while_its_owner_is_busy(monkeypatch):
    written = threading.Event()

    class Log(io.StringIO):
        def flush(self):
            written.set()

    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(sys, "stderr", log := Log())
    with showing("Waiting"):
        assert written.wait(60)
    assert log.getvalue().startswith("Waiting")


def test_a_log_gets_plain_lines_and_a_repeated_step_once(monkeypatch, capsys, impatient):
    monkeypatch.setitem(os.environ, "FORCE_COLOR", "1")
    with showing("Training", total=3) as task:
        for _ in range(3):
            list(tracked(range(2), "Simulating", 2))
            task.done, task.detail = task.done + 1, "KL 0.5"
    assert lines_of(capsys) == [
        "Training, 0/3",
        "Training, 0/3 > Simulating, 0/2",
        "Simulating, 2/2",
        "Training, KL 0.5, 3/3",
    ]


def test_false_silences_the_steps_inside_it_and_no_later_ones(capsys, impatient):
    with showing("Outer", False), showing("Inner", True):
        list(tracked(range(2), "Counting", 2))
    with showing("Later"):
        pass
    assert lines_of(capsys) == ["Later"]


def test_workers_show_nothing(capsys, impatient):
    def work(count):
        return sum(tracked(range(count), "Adding", count))

    with ThreadPoolExecutor(2) as pool:
        assert list(parallel_map(work, [3, 4], pool)) == [3, 6]
    assert lines_of(capsys) == []


def test_a_terminal_gets_one_display_and_its_stream_back(monkeypatch, impatient):
    monkeypatch.setitem(os.environ, "TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with pytest.raises(KeyboardInterrupt), showing("Outer [red]"), showing("Inner"):
        print("A message", file=sys.stderr)
        raise KeyboardInterrupt
    assert sys.stderr is terminal
    text = terminal.getvalue()
    assert text.count("\x1b[?25l") == text.count("\x1b[?25h") == 1  # the cursor hides and returns
    assert re.search(r"\x1b\[2KA message\n.*Outer \[red\].*\n.*Inner", text)


@pytest.mark.parametrize("verbose", ["auto", False])
def test_verbose_governs_every_step_of_a_model(capsys, monkeypatch, verbose):
    states = datasets.ising_chain(4)[0][::5]
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)
    model = QuantumTSNE(max_iter=2, random_state=0, verbose=verbose)
    model.plan(states)
    model.fit(states).transform(states)
    model.trustworthiness(states)
    text = capsys.readouterr().err
    steps = "Planning", "Ordering the sites", "Comparing the states", "Training", "Placing"
    assert all(step in text for step in steps) if verbose else text == ""
