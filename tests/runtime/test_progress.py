import io
import sys
import threading

import pytest

from shapframe.runtime import progress


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def write(self, text):
        self.written.set()
        return super().write(text)


@pytest.mark.parametrize("total", [100, None])
def test_a_long_step_that_reports_nothing_still_shows_the_bar(total, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 0.0)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress.progress_bar(total, "Working"):
        assert terminal.written.wait(60)
    assert "Working" in terminal.getvalue()


def test_short_work_shows_nothing(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 3600.0)
    with progress.progress_bar(100, "Working") as advance:
        advance(1)
    assert not capsys.readouterr().err
