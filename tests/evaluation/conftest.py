import json

import pytest
from typer.testing import CliRunner

from mvstride.cli import app


@pytest.fixture
def mvstride():
    """Runs a command in this process and returns what it printed. A `UserError` is raised as it is."""

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


@pytest.fixture
def score(mvstride, tmp_path):
    """Scores responses: a mapping from ids, or a list that answers ids 0, 1, 2, ..."""

    def run(benchmark, data, responses):
        pairs = responses.items() if isinstance(responses, dict) else enumerate(responses)
        path = tmp_path / "predictions.jsonl"
        path.write_text("".join(json.dumps({"id": id, "response": text}) + "\n" for id, text in pairs))
        return json.loads(mvstride("score", benchmark, "--data", data, "--predictions", path, "--json"))

    return run
