import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from mvstride.pipeline import experiment as module
from mvstride.pipeline.experiment import shipped_files, write_experiment
from tests.pipeline.support import ROOT, mvstride

FOLDERS = ("train", "recipes", "data", "rewards", "scripts")
DATASETS = (
    "data/generated/stage1.jsonl",
    "data/generated/settings.yaml",
    "data/open/a/b.yaml",
    "runs/c.yaml",
)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A copy of the project, with a user's datasets and runs in it and no .gitignore to hide them."""
    folder = tmp_path / "checkout"
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in (*shipped_files(), "pyproject.toml", "README.md", "LICENSE", *DATASETS):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"" if name in DATASETS else (ROOT / name).read_bytes())
    monkeypatch.setattr(module, "shipped_root", lambda: folder)
    return folder


def test_init_writes_every_committed_experiment_file(tmp_path):
    listed = subprocess.run(["git", "ls-files", *FOLDERS], cwd=ROOT, capture_output=True, text=True)
    if not listed.stdout:
        pytest.skip("not a git checkout")
    mvstride("init", tmp_path)
    assert [name for name in listed.stdout.splitlines() if not (tmp_path / name).is_file()] == []
    assert os.access(tmp_path / "scripts/chain.sh", os.X_OK)


def test_init_updates_its_own_files_and_keeps_the_users(checkout, tmp_path):
    folder, (edited, untouched, theirs) = tmp_path / "out", (Path(f"recipes/stage{n}.yaml") for n in "123")
    (folder / "recipes").mkdir(parents=True)
    (folder / theirs).write_text("there before")
    write_experiment(folder)
    (folder / edited).write_text("edited")
    for name in (edited, untouched, theirs):
        (checkout / name).write_text("a new release")
    outcome = write_experiment(folder)
    assert (outcome.written, outcome.edited) == ([untouched], [edited, theirs])
    texts = [(folder / name).read_text() for name in (edited, untouched, theirs)]
    assert texts == ["edited", "a new release", "there before"]
    assert not any((folder / name).exists() for name in DATASETS)


def test_the_wheel_carries_the_experiment_and_no_dataset(checkout, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}"]
    subprocess.run(build, cwd=checkout, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    inside = site / "mvstride" / "experiment"
    assert sorted(path.relative_to(inside) for path in inside.rglob("*") if path.is_file()) == shipped_files()
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"mvstride"}

    (inside / "recipes/pipeline.yaml").write_text("from the wheel")
    command = [sys.executable, "-m", "mvstride", "init", "out"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert (tmp_path / "out/recipes/pipeline.yaml").read_text() == "from the wheel"
