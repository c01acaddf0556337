import subprocess
import sys
import tomllib
from pathlib import Path

from typer.main import get_command

from mvstride.cli import app, geoug


def test_geoug_s_commands_stay_under_its_name():
    commands = get_command(app).commands
    assert commands["geoug"].commands.keys() == get_command(geoug.app).commands.keys()
    assert commands.keys().isdisjoint({"data", "depth", "cloud", "traces", "compare"})


def test_the_version_is_the_packages(mvstride):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert mvstride("--version") == f"mvstride {project['version']}\n"


def test_starting_the_command_imports_nothing_heavy():
    script = "import sys, mvstride.cli; print(*{'numpy', 'pydantic', 'torch'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
