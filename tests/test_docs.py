"""The docs' links lead somewhere, and their commands and options exist."""

import re
import shlex
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from typer.main import get_command

from mvstride.cli import app

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@cache
def tokens(page):
    """The page's blocks, each followed by its inline parts."""
    blocks = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def anchors(page):
    """As GitHub names headings."""
    seen = Counter()
    for index, token in enumerate(tokens(page)):
        if token.type == "heading_open":
            title = "".join(part.content for part in tokens(page)[index + 1].children)
            name = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{name}-{seen[name]}" if seen[name] else name
            seen[name] += 1


def broken_links(page):
    for link in filter(None, (token.attrGet("href") or token.attrGet("src") for token in tokens(page))):
        url = urlsplit(link)
        if not url.scheme:
            target = page.parent / unquote(url.path) if url.path else page
            if not target.exists() or (url.fragment and unquote(url.fragment) not in anchors(target)):
                yield link


def commands(page):
    """The words after `mvstride` in each line of shell, without the brackets around optional ones."""
    for token in tokens(page):
        if token.type == "code_inline" or (token.type == "fence" and token.info in ("sh", "bash")):
            for line in re.findall(r"(?:^| )mvstride (.+)", token.content.replace("\\\n", ""), re.MULTILINE):
                yield [word.strip("[]") for word in shlex.split(line.split("&&")[0], comments=True)]


def unknown_words(page):
    program = get_command(app)
    for words in commands(page):
        command = program
        while words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        if hasattr(command, "commands"):
            yield from (word for word in words[:1] if word != "--help")
        elif not command.context_settings.get("ignore_unknown_options"):  # those take any key of a recipe
            known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
            options = (word.partition("=")[0] for word in words if word.startswith("--"))
            yield from (f"{command.name} {name}" for name in options if name not in {*known, "--help"})


@each_page
def test_relative_links_and_their_anchors_resolve(page):
    assert not list(broken_links(page))


@each_page
def test_documented_commands_and_options_exist(page):
    assert not list(unknown_words(page))


def test_the_checks_find_what_is_wrong_and_nothing_else(tmp_path):
    (tmp_path / "other.md").write_text("## Draft, `decide`\n\n```sh\n# a comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n\n[a](other.md#draft-decide) [b](#top) [c](https://example.org/x) `[d](code.md)`\n\n"
        "| Table |\n|---|\n| [e](other.md#a-comment) ![f](gone.png) [g](#bottom) `mvstride geoug paint` |\n\n"
        "```sh\nmvstride scenes rooms --no-maps \\\n  --colour red  # --note\nmvstride run a --b.c 1\n```\n"
    )
    assert list(broken_links(page)) == ["other.md#a-comment", "gone.png", "#bottom"]
    assert list(unknown_words(page)) == ["paint", "rooms --colour"]
