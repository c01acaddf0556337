"""Records to token sequences, through the model's own chat template and tokenizer."""

import hashlib
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, cycle, pairwise
from typing import Any

import numpy as np
from jinja2 import TemplateError
from tokenizers import Tokenizer

from mvstride.batching.sequence import MediaFormat, TokenSequence, Visual
from mvstride.errors import UserError
from mvstride.records.record import Image, Message, Part, Record, Video

# A Unicode noncharacter. While the chat template is rendered, it is put inside any special token that a
# user's text spells, so that this stays plain text.
ESCAPE = "\ufdd0"
_THINK_TAG = re.compile(r"</?think>")


def media_key(media: Image | Video) -> int:
    """A negative number, so never a token id, that stands for the content and how it is shown."""
    frames = (media,) if isinstance(media, Image) else () if isinstance(media.source, str) else media.source
    shown = media.max_tokens if isinstance(media, Image) else media.sampling
    identity = (type(media).__name__, media.digest, [frame.markers for frame in frames], shown)
    return -1 - (int.from_bytes(hashlib.blake2b(repr(identity).encode(), digest_size=8).digest()) >> 1)


def _any_of(spellings: Iterable[str]) -> re.Pattern[str]:
    return re.compile(f"({'|'.join(map(re.escape, sorted(spellings, key=len, reverse=True)))})")


def _find(text: str, rendered: str, start: int = 0) -> tuple[int, int] | None:
    """The span of `text` in a template's output, which may differ in white space and in think tags."""
    if (at := rendered.find(text, start)) >= 0:
        return at, at + len(text)
    starts = []
    for piece in filter(None, map(str.strip, _THINK_TAG.split(text))):
        if (at := rendered.find(piece, start)) < 0:
            return None
        starts.append(at)
        start = at + len(piece)
    return min(starts, default=start), start


def _replaced_in_order(parts: list[Part], texts: list[tuple[str, str]]) -> Iterator[Part]:
    """`parts` with one occurrence of each (old, new) pair's old text replaced, from left to right."""
    pending = deque(texts)
    for part in parts:
        done = ""
        while isinstance(part, str) and pending and pending[0][0] in part:
            old, new = pending.popleft()
            before, _, part = part.partition(old)
            done += before + new
        yield done + part if isinstance(part, str) else part


def _with_reasoning_apart(turn: dict[str, Any], *, thinking: bool) -> dict[str, Any]:
    """An assistant's turn for a template with a thinking switch. With the switch off, it stays as written."""
    first, *others = turn["content"]
    reasoning, closed, rest = first.get("text", "").partition("</think>")
    if not (thinking and closed):
        return turn | {"reasoning_content": ""}
    content = [first | {"text": rest.lstrip("\n")}, *others]
    return turn | {"reasoning_content": reasoning.lstrip().removeprefix("<think>"), "content": content}


class Encoder:
    """Encodes probed records. It reads no pixels: token counts follow from the sizes of the media.

    If the chat template has the switch `enable_thinking`, as Qwen3.5's has, it is on for the records whose
    prompt names `<think>`. It depends on the prompt alone, so that training and inference cannot disagree.
    """

    def __init__(self, processor: Any, media_format: MediaFormat) -> None:
        self.format = media_format
        self.tokenizer = processor.tokenizer
        self.template = processor.chat_template
        self.has_switch = "enable_thinking" in self.template
        added = self.tokenizer.added_tokens_decoder.values()
        special = {token.content for token in added if token.special} | set(media_format.placeholders)
        structural = self._structural(special)
        self.special, self.structural = _any_of(special), _any_of(structural)
        self.structural_ids = set(self.tokenizer.convert_tokens_to_ids(list(structural)))
        self._opening = {thinking: self._reply_opening(thinking) for thinking in (False, True)}
        self.reply_prefix = self._opening[True]
        """What the template itself writes of a reply, such as a Thinking model's "<think>\\n"; mostly ""."""
        self.placeholder_ids = set(self.tokenizer.convert_tokens_to_ids(list(media_format.placeholders)))
        self.tokenizer.backend_tokenizer.no_truncation()
        self.tokenizer.backend_tokenizer.no_padding()

    def reply_prefix_of(self, record: Record) -> str:
        """`reply_prefix`, unless this record's prompt switches thinking off."""
        return self.reply_prefix if self._thinks(record.prompt) else ""

    def _thinks(self, messages: Sequence[Message]) -> bool:
        asked = (part for turn in messages if turn.role != "assistant" for part in turn.parts)
        return not self.has_switch or any(isinstance(part, str) and "<think>" in part for part in asked)

    def _apply_template(self, chat: list[dict[str, Any]], *, open_reply: bool, thinking: bool) -> str:
        switch = {"enable_thinking": thinking} if self.has_switch else {}
        if switch:
            chat = [
                _with_reasoning_apart(t, thinking=thinking) if t["role"] == "assistant" else t for t in chat
            ]
        try:
            return self.tokenizer.apply_chat_template(
                chat, chat_template=self.template, add_generation_prompt=open_reply, tokenize=False, **switch
            )
        except (TemplateError, ValueError) as error:
            raise UserError(f"the model's chat template refuses these turns: {error}") from None

    def _example(self, *roles: str, thinking: bool = True) -> str:
        """A prompt in which every turn's text is ESCAPE."""
        chat = [{"role": role, "content": [{"type": "text", "text": ESCAPE}]} for role in roles]
        return self._apply_template(chat, open_reply=True, thinking=thinking)

    def _structural(self, special: set[str]) -> set[str]:
        """The special tokens that delimit turns or stand for media. In a record's text, they stay text."""
        turns = _THINK_TAG.sub("", self._example("user", "assistant", "user"))
        known = {self.tokenizer.bos_token, self.tokenizer.eos_token, self.tokenizer.pad_token}
        known.update(self.format.placeholders)
        return {
            token
            for token in special
            if token in turns or token in known or re.fullmatch(self.format.media_tokens, token)
        }

    def _reply_opening(self, thinking: bool) -> str:
        """What follows the question in a prompt, beyond the header that an earlier reply gets."""
        *_, header, _, opened = self._example("user", "assistant", "user", thinking=thinking).split(ESCAPE)
        header = _THINK_TAG.split(header)[0]
        return opened.removeprefix(header) if opened.startswith(header) else ""

    def conversation(self, record: Record) -> TokenSequence:
        """The record up to its last supervised turn. Targets are the assistant's tokens and end of turn.

        A generation record ends where a reply would begin, and the head takes over from there.
        """
        if record.target:
            return self.prompt(record)
        learned = [
            i for i, turn in enumerate(record.messages) if turn.role == "assistant" and turn.weight > 0
        ]
        if not learned:
            raise UserError("no assistant turn to learn from")
        messages = self._fitted(record.messages[: learned[-1] + 1])
        thinking = self._thinks(messages)
        whole = self._render(messages, open_reply=False, thinking=thinking)
        pieces, done = [], 0
        for index in learned:
            before = self._render(messages[:index], open_reply=True, thinking=thinking)
            if not whole.startswith(before):  # a Thinking model's earlier replies have no think block
                before = before.removesuffix(self._opening[thinking])
            if not whole.startswith(before):
                raise UserError("the model's chat template rewrites earlier turns; use one reply per record")
            end = whole.index(self.format.end_of_turn, len(before)) + len(self.format.end_of_turn)
            reply = self._reply(whole[len(before) : end], messages[index])
            pieces += [(whole[done : len(before)], 0.0), *reply]
            done = end
        return self._sequence(pieces, messages)

    def prompt(self, record: Record) -> TokenSequence:
        """The record up to where the model's reply begins."""
        messages = self._fitted(record.prompt)
        text = self._render(messages, open_reply=True, thinking=self._thinks(messages))
        return self._sequence([(text, 0.0)], messages)

    def _fitted(self, messages: Sequence[Message]) -> Sequence[Message]:
        """The turns with their images in one budget, and their boxes in the model's coordinates."""
        whole = [part for turn in messages for part in turn.parts if isinstance(part, Image)]
        images = self.format.share_budget(whole)
        if images is whole and not any(turn.boxes for turn in messages):
            return messages
        shown, fitted = iter(images), []
        for turn in messages:
            boxes = [box for box in turn.boxes if box.image < len(images)]  # a control may hide images
            texts = [(box.text, self.format.box_text(box, images[box.image])) for box in boxes]
            parts = [next(shown) if isinstance(part, Image) else part for part in turn.parts]
            fitted.append(turn.with_parts(tuple(_replaced_in_order(parts, texts))))
        return fitted

    def decode(self, tokens: Sequence[int] | np.ndarray) -> str:
        """The text of a reply, without the tokens that delimit turns or stand for media."""
        kept = [token for token in np.asarray(tokens).tolist() if token not in self.structural_ids]
        return self.tokenizer.backend_tokenizer.decode(kept, skip_special_tokens=False)

    def _reply(self, rendered: str, message: Message) -> list[tuple[str, float]]:
        """A rendered reply, cut where its loss starts and stops. No token straddles a cut."""
        spans, done = [], 0
        for start, end in pairwise([0, *chain.from_iterable(message.masked_spans), None]):
            text = self._escaped(message.text[start:end])
            if (span := _find(text, rendered, done)) is None:
                raise UserError(
                    f"the model's chat template drops part of the reply {text[:60]!r}; "
                    "if that is its reasoning, make it the last reply of a record"
                )
            spans.append(span)
            done = span[1]
        cuts = pairwise([0, *chain.from_iterable(spans[1::2]), None])
        return list(zip((rendered[start:end] for start, end in cuts), cycle([message.weight, 0.0])))

    def _escaped(self, text: str) -> str:
        return self.structural.sub(lambda match: match[0][0] + ESCAPE + match[0][1:], text)

    def encode(self, text: str) -> list[int]:
        """The tokens of plain text."""
        return self._tokenize(self._escaped(text))

    def _render(self, messages: Sequence[Message], *, open_reply: bool, thinking: bool) -> str:
        """The chat as text, with each image or video replaced by its layout's text."""
        chat, texts, media = [], [], []
        for message in messages:
            content = []
            for part in message.parts:
                if isinstance(part, str):
                    content.append({"type": "text", "text": (text := self._escaped(part))})
                    # A template may leave out an earlier reply's reasoning, as it does at inference.
                    texts.append(text.rpartition("</think>")[2] if message.role == "assistant" else text)
                else:
                    media.append(part)
                    content.append({"type": self.format.slot(part)[0]})
            chat.append({"role": message.role, "content": content or [{"type": "text", "text": ""}]})
        rest = self._apply_template(chat, open_reply=open_reply, thinking=thinking)
        if lost := [text for text in texts if _find(text, rest) is None]:
            raise UserError(f"the model's chat template drops the text {lost[0][:60]!r}")
        rendered = ""
        for item in media:
            before, found, rest = rest.partition(self.format.slot(item)[1])
            if not found:
                raise UserError("the model's chat template drops an image or a video; put them in user turns")
            rendered += before + self.format.layout(item).text
        return rendered + rest

    @cached_property
    def _plain_tokenizer(self) -> Tokenizer:
        return Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())

    def _tokenize(self, text: str) -> list[int]:
        if ESCAPE not in text:
            return self.tokenizer.backend_tokenizer.encode(text, add_special_tokens=False).ids
        self._plain_tokenizer.encode_special_tokens = True
        ids = []
        for index, piece in enumerate(self.special.split(text)):
            if index % 2:
                ids.append(self.tokenizer.convert_tokens_to_ids(piece))
            else:
                ids += self._plain_tokenizer.encode(piece.replace(ESCAPE, ""), add_special_tokens=False).ids
        return ids

    def _sequence(self, pieces: list[tuple[str, float]], messages: Sequence[Message]) -> TokenSequence:
        """Tokenize weighted pieces of text, and grow each placeholder into its run of features."""
        ids: list[int] = []
        id_weights: list[float] = []
        for text, weight in pieces:
            piece = self._tokenize(text)
            ids += piece
            id_weights += [weight] * len(piece)
        holders = [index for index, token in enumerate(ids) if token in self.placeholder_ids]
        media = [part for message in messages for part in message.parts if not isinstance(part, str)]
        layouts = list(map(self.format.layout, media))

        lengths, advances = np.ones((2, len(ids)), np.int64)
        for holder, run in zip(holders, [run for layout in layouts for run in layout.runs], strict=True):
            lengths[holder], advances[holder] = run.shape[1], run.max() + 1
        tokens = np.repeat(np.array(ids, np.int64), lengths)
        keys = tokens.copy()
        positions = np.tile(np.repeat(advances.cumsum() - advances, lengths), (3, 1))
        starts = iter((lengths.cumsum() - lengths)[holders])
        visuals = []
        for item, layout in zip(media, layouts, strict=True):
            slots = np.concatenate([next(starts) + np.arange(run.shape[1]) for run in layout.runs])
            visuals.append(Visual(item, media_key(item), slots))
            keys[slots] = visuals[-1].key
            positions[:, slots] += np.hstack(layout.runs)
        weights = np.repeat(np.array(id_weights, np.float32), lengths)
        targets = np.flatnonzero(weights)
        return TokenSequence(tokens, keys, positions, tuple(visuals), targets, weights[targets])
