import pytest

from mvstride.questions.generation.generate import generate
from mvstride.questions.settings import GeneratorSettings
from mvstride.scenes.rooms import RoomSettings, build_rooms
from tests.questions.worlds import read


@pytest.fixture(scope="session")
def make_rooms(tmp_path_factory):
    def make(count):
        out = tmp_path_factory.mktemp("rooms")
        build_rooms(
            out,
            count,
            5,
            RoomSettings(palette="category", width=128, height=96, views=10, draft=True, maps=False),
            1,
        )
        return out

    return make


@pytest.fixture(scope="session")
def rooms(make_rooms):
    return make_rooms(10)


@pytest.fixture(scope="session")
def dataset(rooms, tmp_path_factory):
    out = tmp_path_factory.mktemp("dataset")
    splits = {"test": 0.2, "stage1": 1, "stage2": 1, "stage3": 1}
    generate([rooms], out, GeneratorSettings(splits=splits), workers=1)
    return out


@pytest.fixture(scope="session")
def records(dataset):
    return read(dataset)


@pytest.fixture(scope="session")
def hard(records):
    return [record for record in records if record["meta"]["level"] == 3]


@pytest.fixture(scope="session")
def summaries(rooms, tmp_path_factory):
    """Level III records whose chains only state their facts."""
    out = tmp_path_factory.mktemp("summaries")
    settings = GeneratorSettings(types=["level3"], splits={"test": 1}, chains={"reasoning": ["summary"]})
    generate(sorted(rooms.glob("room*"))[:4], out, settings, workers=1)
    return read(out)
