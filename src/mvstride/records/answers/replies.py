"""The parts of a reply: its turn in a conversation, its reasoning and its answer blocks."""

import re
from collections.abc import Mapping
from typing import Any

_TAG = re.compile(r"(</?(?:think|answer)>)", re.IGNORECASE)


def _content_text(content: Any) -> str:
    if isinstance(content, list | tuple):
        return "".join(part if isinstance(part, str) else part.get("text") or "" for part in content)
    return "" if content is None else str(content)


def last_turn(conversation: Any, role: str) -> str:
    if isinstance(conversation, Mapping):
        conversation = [conversation]
    if not isinstance(conversation, list | tuple):
        return _content_text(conversation)
    turns = [turn for turn in conversation if turn.get("role", role) == role]
    if not turns:
        return ""
    reasoning = turns[-1].get("reasoning_content")  # TRL can split the think block off
    return (f"<think>{reasoning}</think>" if reasoning else "") + _content_text(turns[-1].get("content"))


def completion_text(completion: Any) -> str:
    """The text of a completion in either of TRL's forms: a string, or a list of messages."""
    return last_turn(completion, "assistant")


def is_well_formed(reply: str) -> bool:
    """Whether `reply` is one think block and then one answer block, with only white space around them."""
    pieces = _TAG.split(reply)
    return pieces[1::2] == ["<think>", "</think>", "<answer>", "</answer>"] and not any(
        piece.strip() for piece in pieces[0::4]
    )


def split_reply(reply: str) -> tuple[list[str], str, str] | None:
    """The answer blocks, and the text before and after the first, without reasoning. None if unfinished."""
    pieces = _TAG.split(reply)
    tags = [tag.lower() for tag in pieces[1::2]]
    # A chat template may have opened the think block in the prompt.
    inside = "think" if next((tag for tag in tags if "think" in tag), "") == "</think>" else ""
    blocks: list[str] = []
    outside: tuple[list[str], list[str]] = ([], [])
    for text, tag in zip(pieces[0::2], [*tags, ""], strict=True):
        if inside == "think":
            inside = "" if tag == "</think>" else inside
        elif inside == "answer":
            if tag != "</answer>":
                return None
            blocks.append(text)
            inside = ""
        else:
            outside[bool(blocks)].append(text)
            inside = "" if "/" in tag else tag.strip("<>")
    return None if inside else (blocks, "\n".join(outside[0]), "\n".join(outside[1]))


def is_unfinished(reply: str) -> bool:
    """Whether `reply` ends inside a think block or an answer block."""
    tags = _TAG.findall(reply)
    return bool(tags) and "/" not in tags[-1]
