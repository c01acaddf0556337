"""The code of a tutorial, as it stands in its page."""

from pathlib import Path

from markdown_it import MarkdownIt

TUTORIALS = Path(__file__).parents[2] / "docs/tutorials"


def blocks(page, language="python"):
    """The text of each fenced block in that language, in order. `page` is a file name in docs/tutorials/."""
    tokens = MarkdownIt().parse((TUTORIALS / page).read_text(encoding="utf-8"))
    return [token.content for token in tokens if token.type == "fence" and token.info == language]
