"""Records to token sequences, through the model's own chat template and tokenizer."""

import hashlib
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, cycle, pairwise
from typing import Any

import numpy as np
from jinja2 import TemplateError
from tokenizers import Tokenizer

from mvstride.batching.sequence import Layout, MediaFormat, TokenSequence, Visual
from mvstride.errors import UserError
from mvstride.records.record import Image, Message, Record, Video

# A noncharacter. It breaks up a special token's spelling in users' text while the template is rendered.
ESCAPE = "\ufdd0"


def media_key(media: Image | Video) -> int:
    """A negative number, so never a token id, that stands for the content and the markers drawn on it."""
    frames = (media,) if isinstance(media, Image) else () if isinstance(media.source, str) else media.source
    identity = (type(media).__name__, media.digest, [frame.markers for frame in frames])
    return -1 - (int.from_bytes(hashlib.blake2b(repr(identity).encode(), digest_size=8).digest()) >> 1)


class Encoder:
    """Encodes probed records. It reads no pixels: token counts follow from the sizes of the media."""

    def __init__(self, processor: Any, media_format: MediaFormat) -> None:
        self.format = media_format
        self.tokenizer = processor.tokenizer
        self.template = processor.chat_template
        added = self.tokenizer.added_tokens_decoder.values()
        spellings = {token.content for token in added if token.special} | set(media_format.placeholders)
        self.special = re.compile(f"({'|'.join(map(re.escape, sorted(spellings, key=len, reverse=True)))})")
        self.placeholder_ids = set(self.tokenizer.convert_tokens_to_ids(list(media_format.placeholders)))
        self.tokenizer.backend_tokenizer.no_truncation()
        self.tokenizer.backend_tokenizer.no_padding()

    def conversation(self, record: Record) -> TokenSequence:
        """The record up to its last supervised turn. Targets are the assistant's tokens and end of turn.

        A generation record ends where a reply would begin, and the head takes over from there.
        """
        if record.target:
            return self.prompt(record)
        whole = self._render(record.messages, open_reply=False)
        pieces, done = [], 0
        for index, message in enumerate(record.messages):
            if message.role == "assistant" and message.weight > 0:
                before = self._render(record.messages[:index], open_reply=True)
                if not whole.startswith(before):
                    raise UserError(
                        "the model's chat template rewrites earlier turns; use one reply per record"
                    )
                end = whole.index(self.format.end_of_turn, len(before)) + len(self.format.end_of_turn)
                pieces += [(whole[done : len(before)], 0.0), *self._reply(whole[len(before) : end], message)]
                done = end
        if not pieces:
            raise UserError("no assistant turn to learn from")
        return self._sequence(pieces, record.media)

    def prompt(self, record: Record) -> TokenSequence:
        """The record up to where the model's reply begins."""
        return self._sequence([(self._render(record.prompt, open_reply=True), 0.0)], record.media)

    def decode(self, tokens: Sequence[int] | np.ndarray) -> str:
        return self.tokenizer.backend_tokenizer.decode(list(tokens), skip_special_tokens=True)

    def _reply(self, rendered: str, message: Message) -> list[tuple[str, float]]:
        """A rendered reply, cut where its loss starts and stops. No token straddles a cut."""
        if not message.unlearned:
            return [(rendered, message.weight)]
        cuts = pairwise([0, *chain.from_iterable(message.unlearned), None])
        texts = [self._escaped(message.text[start:end]) for start, end in cuts]
        opening, found, closing = rendered.rpartition("".join(texts))
        if not found:
            raise UserError(
                "the model's chat template rewrites this reply, so its parts cannot be told apart"
            )
        texts[0], texts[-1] = opening + texts[0], texts[-1] + closing
        return list(zip(texts, cycle([message.weight, 0.0])))

    def _escaped(self, text: str) -> str:
        return self.special.sub(lambda match: match[0][0] + ESCAPE + match[0][1:], text)

    def encode(self, text: str) -> list[int]:
        """The tokens of plain text."""
        return self._tokenize(self._escaped(text))

    def _render(self, messages: Sequence[Message], *, open_reply: bool) -> str:
        """The chat as text, with each image or video replaced by its layout's text."""
        chat, texts, media = [], [], []
        for message in messages:
            content = []
            for part in message.parts:
                if isinstance(part, str):
                    texts.append(self._escaped(part))
                    content.append({"type": "text", "text": texts[-1]})
                else:
                    media.append(part)
                    content.append({"type": self.format.slot(part)[0]})
            chat.append({"role": message.role, "content": content or [{"type": "text", "text": ""}]})
        try:
            rest = self.tokenizer.apply_chat_template(
                chat, chat_template=self.template, add_generation_prompt=open_reply, tokenize=False
            )
        except (TemplateError, ValueError) as error:
            raise UserError(f"the model's chat template refuses these turns: {error}") from None
        if lost := [text for text in texts if text.strip() not in rest]:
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

    def _sequence(self, pieces: list[tuple[str, float]], media: list[Image | Video]) -> TokenSequence:
        """Tokenize weighted pieces of text, and grow each placeholder into its run of features."""
        ids: list[int] = []
        id_weights: list[float] = []
        for text, weight in pieces:
            piece = self._tokenize(text)
            ids += piece
            id_weights += [weight] * len(piece)
        holders = [index for index, token in enumerate(ids) if token in self.placeholder_ids]
        layouts: list[Layout] = []
        for item in media:  # media in turns after the last supervised one are not in the text
            if sum(len(layout.runs) for layout in layouts) < len(holders):
                layouts.append(self.format.layout(item))

        lengths, advances = np.ones((2, len(ids)), np.int64)
        for holder, run in zip(holders, [run for layout in layouts for run in layout.runs], strict=True):
            lengths[holder], advances[holder] = run.shape[1], run.max() + 1
        tokens = np.repeat(np.array(ids, np.int64), lengths)
        keys = tokens.copy()
        positions = np.tile(np.repeat(advances.cumsum() - advances, lengths), (3, 1))
        starts = iter((lengths.cumsum() - lengths)[holders])
        visuals = []
        for item, layout in zip(media, layouts, strict=False):
            slots = np.concatenate([next(starts) + np.arange(run.shape[1]) for run in layout.runs])
            visuals.append(Visual(item, media_key(item), slots))
            keys[slots] = visuals[-1].key
            positions[:, slots] += np.hstack(layout.runs)
        weights = np.repeat(np.array(id_weights, np.float32), lengths)
        targets = np.flatnonzero(weights)
        return TokenSequence(tokens, keys, positions, tuple(visuals), targets, weights[targets])
