import sys

import pytest


@pytest.fixture
def experiment(mvstride, tmp_path, monkeypatch):
    """A folder that `mvstride init` wrote, as the working directory."""
    folder = tmp_path / "my-study"
    mvstride("init", folder)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # hooks add their folders
    return folder
