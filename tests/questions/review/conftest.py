import json

import pytest
from typer.testing import CliRunner

from mvstride.cli import app
from mvstride.questions.generation.generate import generate
from mvstride.questions.settings import GeneratorSettings
from mvstride.scenes.rooms import RoomSettings, build_rooms


@pytest.fixture(scope="package")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("review") / "my données"
    build_rooms(
        root / "rooms",
        10,
        0,
        RoomSettings(palette="category", width=128, height=96, draft=True, maps=False),
        workers=1,
    )
    splits = {"test": 0.1, "stage1": 0.3, "stage2": 0.35, "stage3": 0.35}
    settings = GeneratorSettings(
        splits=splits, per_scene={"level1": 17, "level2": 5, "level3": 16}, sub_questions=0
    )
    generate([root / "rooms"], root / "data", settings, workers=1)
    return root / "data"


@pytest.fixture
def run():
    def invoke(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return invoke


@pytest.fixture
def rows_of():
    return lambda path: [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
