import shutil
import sys
from contextlib import chdir
from functools import partial

import pytest

from tests.provenance import support


@pytest.fixture(autouse=True)
def own_search_path(monkeypatch):
    """Rewards add their folders to it."""
    monkeypatch.setattr(sys, "path", sys.path[:])


@pytest.fixture(scope="session")
def finished(tmp_path_factory, model_folder):
    with chdir(folder := tmp_path_factory.mktemp("experiment")), pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", sys.path[:])
        support.write_files(model_folder())
        support.run()
    return folder


@pytest.fixture
def experiment(finished, tmp_path, monkeypatch):
    """The working directory: a copy of an experiment whose pipeline has run."""
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "copy", symlinks=True))


@pytest.fixture
def change_engine(monkeypatch, request):
    return partial(support.change_engine, monkeypatch, request=request)
