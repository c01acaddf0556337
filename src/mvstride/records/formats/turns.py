"""A row's conversation as (role, content, weight) turns, whichever dialect it is written in."""

from collections.abc import Collection
from typing import Any, NamedTuple

from mvstride.errors import UserError
from mvstride.records.formats.columns import ColumnMap
from mvstride.records.formats.files import Row, parse_json
from mvstride.records.formats.values import as_number, refusal, structured
from mvstride.records.record import DEPTH_INSTRUCTION, Role

_CONVERSATIONS = ("messages", "conversations", "conversation", "prompt")
_QUESTIONS = ("instruction", "query", "problem", "question", "prompt", "input")
_REPLIES = ("response", "output", "completion")
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_LOSS_KEYS = ("loss", "loss_scale", "weight")
_ROLES: dict[str, Any] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", "chatgpt"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
}


class Turn(NamedTuple):
    role: Role
    content: Any  # text, or a list of typed parts
    weight: float = 1.0
    other: tuple[tuple[str, Any], ...] = ()  # the turn's keys that are not read


def take(row: Row, names: tuple[str, ...]) -> Any:
    """Remove and return the first of these columns that `row` has."""
    for name in names:
        if name in row:
            return row.pop(name)
    return None


def _first(message: Row, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if (value := message.get(key)) is not None:
            return value
    return None


def _weight(message: Row) -> float:
    if message.get("loss") in (False, 0):
        return 0.0
    if (weight := _first(message, ("loss_scale", "weight"))) is None:
        return 1.0
    return loss_scale(weight)


def loss_scale(value: Any) -> float:
    if (weight := as_number(value)) is None or not 0 <= weight < 1e6:
        raise UserError(f"a loss_scale or weight must be a number from 0, not {repr(value)[:40]}")
    return weight


def with_reasoning(content: Any, reasoning: Any) -> Any:
    """A reply, as text or typed parts, after its reasoning in a think block."""
    if not isinstance(reasoning, str):
        raise UserError(f"its reasoning must be text, not {repr(reasoning)[:40]}")
    parts = content if isinstance(content, list) else [content]
    text = "".join(str(part.get("text") if isinstance(part, dict) else part) for part in parts)
    chain = reasoning.strip().removeprefix("<think>").removesuffix("</think>")
    if not chain or ("</think>" in text and chain.strip() in text):
        return content
    if "think>" in text or "think>" in chain:
        raise UserError("has reasoning in a field of its own, and a think block in that field or the reply")
    return [f"<think>{chain}</think>", *parts]


def _turn(role: Role, message: Row, layout: ColumnMap) -> Turn:
    content = _first(message, layout.content_keys)
    if len(message) == 2:
        return Turn(role, content)
    message = {key: value for key, value in message.items() if key not in layout.ignored}
    read, weight = (*layout.role_keys, *layout.content_keys, *_LOSS_KEYS), 1.0
    if role == "assistant":
        read, weight = (*read, *_REASONING_KEYS), _weight(message)
        if (reasoning := _first(message, _REASONING_KEYS)) is not None:
            content = with_reasoning(content, reasoning)
    return Turn(role, content, weight, other_keys(message, read))


def other_keys(mapping: Row, read: Collection[str]) -> tuple[tuple[str, Any], ...]:
    return tuple((key, value) for key, value in mapping.items() if value is not None and key not in read)


def _listed_turns(messages: Any, layout: ColumnMap) -> list[Turn]:
    if isinstance(messages, str) and messages.lstrip().startswith("["):
        messages = parsed if isinstance(parsed := structured(messages), list) else parse_json(messages)
    if isinstance(messages, dict) and all(isinstance(column, list) for column in messages.values()):
        if len(set(map(len, messages.values()))) > 1:
            raise UserError("the conversation's lists of roles and texts differ in length")
        messages = [dict(zip(messages, turn, strict=True)) for turn in zip(*messages.values(), strict=True)]
    if not isinstance(messages, list):
        raise UserError(f"the conversation must be a list of turns, not {repr(messages)[:60]}")
    turns = []
    for message in messages:
        if not isinstance(message, dict):
            raise UserError(f"a turn must be an object with a role and content, not {repr(message)[:60]}")
        if (name := _first(message, layout.role_keys)) is None:
            pair = [Turn(role, message[key]) for key, role in _ROLES.items() if message.get(key) is not None]
            if not pair:
                raise UserError(f"a turn has no '{layout.role_keys[0]}'; its keys are {list(message)[:8]}")
            pair[0] = pair[0]._replace(other=other_keys(message, _ROLES))
            turns += sorted(pair, key=lambda turn: turn.role != "system")
            continue
        name = str(name).strip().lower()
        role: Any = layout.roles.get(name) or _ROLES.get(name)
        if role is None or message.get("tool_calls"):
            what = "tool calls" if role else f"the role {name[:40]!r}"
            raise UserError(f"has {what}; only system, user and assistant turns can be trained on")
        turns.append(_turn(role, message, layout))
    return turns


def _flat_turns(row: Row) -> list[Turn]:
    """Alpaca, EasyR1 and ms-swift's query and response: one question in a column of its own."""
    turns = []
    history = structured(row.pop("history", None) or [])
    for pair in history if isinstance(history, list) else [history]:
        if not isinstance(pair, list) or len(pair) != 2:
            raise UserError("'history' must be a list of [question, reply] pairs")
        turns += [Turn("user", pair[0]), Turn("assistant", pair[1])]
    is_alpaca = "instruction" in row
    is_asked = not is_alpaca and "query" not in row and not row.get("target_depth")  # else a picture may do
    names = [name for name in _QUESTIONS if name in row and not (is_alpaca and name == "input")]
    if (question := take(row, _QUESTIONS)) is None and row.get("target_depth"):
        question = DEPTH_INSTRUCTION
    if question is None:
        raise UserError(
            f"has no conversation: expected 'messages', 'conversations', 'prompt', 'problem', 'query' or "
            f"'instruction', and found {list(row)[:12]}; a mixture's source can rename `columns`"
        )
    if is_asked and isinstance(question, str) and not question.strip():
        raise UserError("its question is blank")
    for name in names[1:]:
        if str(row[name]).strip() not in str(question) and str(question).strip() not in str(row[name]):
            framing = "instruction" if is_alpaca else name
            raise refusal([name], f"is a second question, beside its {names[0]!r}", "system", [framing])
    if is_alpaca and (detail := row.pop("input", "")):
        question = f"{question}\n{detail}" if question else detail
    return [*turns, Turn("user", question)]


def take_turns(row: Row, layout: ColumnMap) -> list[Turn]:
    """Remove the conversation's columns from `row`, and return its turns."""
    if "chosen" in row or row.get("kto_tag") is False or (row.get("label") is False and "completion" in row):
        raise UserError("is preference data, whose replies are not all meant to be learned")
    is_flat = not any(name in row for name in _CONVERSATIONS[:-1]) and not isinstance(row.get("prompt"), list)
    turns = _flat_turns(row) if is_flat else _listed_turns(take(row, _CONVERSATIONS), layout)
    if turns and turns[-1].role == "user":
        reply = take(row, _REPLIES)
        if reply is None and is_flat and isinstance(row.get("answer"), str | int | float):
            reply = row["answer"]
        if isinstance(reply, list) and reply and isinstance(reply[0], dict) and "role" in reply[0]:
            turns += _listed_turns(reply, layout)
        elif reply is not None:
            turns.append(Turn("assistant", reply))
    system = take(row, ("system", "system_prompt"))
    if system and not (turns and turns[0][:2] == ("system", system)):
        turns.insert(0, Turn("system", system))
    return turns
