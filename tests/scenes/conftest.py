import pytest
from typer.testing import CliRunner

from mvstride.cli.scenes import app


@pytest.fixture
def run():
    """Run `mvstride scenes ...` in one process. A `UserError` is raised, as the entry point would see it."""

    def invoke(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments), "--workers", "1"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return invoke
