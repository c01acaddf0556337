import pytest
from typer.testing import CliRunner

from mvstride.cli.geoug_data import app
from mvstride.geoug.data.build import build
from mvstride.geoug.data.settings import DataSettings
from mvstride.scenes import find_scenes, load_scene
from mvstride.scenes.rooms import RoomSettings, build_rooms
from tests.geoug.data.support import EVEN


@pytest.fixture(scope="session")
def peopled(tmp_path_factory):
    """Oblong pictures, so that a mix-up of the axes shows."""
    out = tmp_path_factory.mktemp("salles é")
    settings = RoomSettings(
        palette="category", width=128, height=80, views=8, draft=True, figure=True, small_moves=3
    )
    assert not build_rooms(out, 16, 2, settings, workers=1).failed
    return out


@pytest.fixture(scope="session")
def scenes(peopled):
    return {folder.name: load_scene(folder) for folder in find_scenes([peopled])}


@pytest.fixture(scope="session")
def built(peopled, tmp_path_factory):
    out = tmp_path_factory.mktemp("built")
    build([peopled], out, DataSettings(splits=EVEN, generation_from=["stage1", "stage2"]), workers=1)
    return out


@pytest.fixture(scope="session")
def mixed(peopled, tmp_path_factory):
    """Questions with every kind of reference."""
    out = tmp_path_factory.mktemp("mixed")
    questions = {"references": {"point": 0.3, "box": 0.5, "name": 0.2}, "say_kinds": True, "matched": False}
    build([peopled], out, DataSettings(splits=EVEN, questions=questions), workers=1)
    return out


@pytest.fixture
def few(scenes):
    return [scene.folder for scene in scenes.values()][:4]


@pytest.fixture
def run():
    def invoke(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return invoke
