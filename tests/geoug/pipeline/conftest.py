from tests.pipeline.conftest import experiment as experiment
