import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def samples():
    """The folder of real third-party files. Tests that need it skip without it."""
    if not os.environ.get("MVSTRIDE_SAMPLES"):
        pytest.skip("MVSTRIDE_SAMPLES is not set")
    return Path(os.environ["MVSTRIDE_SAMPLES"]).resolve()
