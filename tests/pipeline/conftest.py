import sys

import pytest

from mvstride.pipeline.experiment import write_experiment

AWKWARD = "my run's 100% é $(touch injected) `touch injected` #1"


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    """The working directory: fresh experiment folders, under a name that a careless script would run."""
    folder = tmp_path / AWKWARD
    write_experiment(folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PYTHON", sys.executable)
    yield folder
    assert not list(tmp_path.rglob("injected"))
