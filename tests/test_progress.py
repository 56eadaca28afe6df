import re
import sys

import pytest

from dask_rrelu.core.records import Step
from dask_rrelu.report import progress


def two_solves():
    with progress.ProgressBar(tol=0.01) as bar:
        bar.phase("Solving")
        for iteration, gap, seconds in [(1, 100, 50), (2, 1, 60), (1, 1, 2), (2, 0.1, 5)]:
            bar.step(Step(iteration, gap, 1.0, seconds, 1e9))
        bar.phase("Certifying")


def test_a_log_gets_whole_lines_and_few_of_them(capsys):
    two_solves()
    lines = re.sub(r" \[\d\d:\d\d]", "", capsys.readouterr().err)
    assert lines == "Solving\nSolving: gap 0.1, 200M kernel values/s\nCertifying\n"


@pytest.mark.parametrize("terminal", [True, False])
def test_each_solve_has_its_own_time_left(terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(progress, "_BAR_SECONDS" if terminal else "_LOG_SECONDS", 0)
    two_solves()
    printed = capsys.readouterr().err
    assert ("\r" in printed) == terminal
    assert [part.split()[-1] for part in printed.split(" left")[:-1]] == ["?", "00:10", "?", "00:03"]
