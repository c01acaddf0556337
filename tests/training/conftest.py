import pytest

from tests.training.support import write_data


@pytest.fixture(scope="session")
def data(tmp_path_factory, images):
    return write_data(tmp_path_factory.mktemp("data") / "train.jsonl", images)
