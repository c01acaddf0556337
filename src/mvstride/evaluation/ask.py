"""`ask`: one typed question, and in a gated mode an account of what the model did with it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

from mvstride.endpoint import Endpoint, Refusal
from mvstride.errors import UserError
from mvstride.evaluation.asking import GenerationOptions
from mvstride.geoug.comparison import Comparison, Thing
from mvstride.geoug.evaluation.gated_backends import GATED_MODES, GATES, Depth, GatedModel, Readout
from mvstride.records.answers import choose, options_in
from mvstride.records.media.loading import probe
from mvstride.records.record import Image, Message, Part, Record

_PLACE = re.compile(r"\[\s*(\d{1,4}(?:\s*,\s*\d{1,4})+)\s*\]")
_CLOSER = re.compile(r"\b(?:closer|closest|nearer|nearest|smaller depth|shorter way)\b", re.IGNORECASE)
_FARTHER = re.compile(r"\b(?:f[au]rther|f[au]rthest|greater depth|longer way)\b", re.IGNORECASE)
_FROM_A_THING = re.compile(r"\b(?:to|from) (?!(?:the )?(?:camera|viewer|me|you|us|where|\d+)\b)")
_FORM = (
    "readout has no model to read the question, so word it like 'Which is closer to the camera? A. cup "
    "[312, 540] B. lamp [700, 421]', or '... closer to the sofa at [500, 700]? ...'"
)


def _things(text: str) -> Iterator[Thing]:
    for place in _PLACE.findall(text):
        match numbers := tuple(map(int, place.split(","))):
            case (x, y) if max(numbers) <= 1000:
                yield Thing("point", (x, y))
            case (left, top, right, bottom) if max(numbers) <= 1000:
                yield Thing("box", ((left + right) // 2, (top + bottom) // 2), (left, top, right, bottom))
            case _:
                raise UserError(f"[{place}] is neither [x, y] nor [x1, y1, x2, y2] from 0 to 1000")


def typed_comparison(question: str) -> Comparison:
    """Each option has one point or box. One more in the rest of the text is the anchor."""
    options, stem = options_in(question), question
    for option in options:
        stem = "".join(stem.rsplit(option, 1))
    found, anchors = [list(_things(option)) for option in options], list(_things(stem))
    closer, farther = bool(_CLOSER.search(stem)), bool(_FARTHER.search(stem))
    is_located = found and all(len(things) == 1 for things in found)
    if (
        not is_located
        or closer == farther
        or len(anchors) > 1
        or (not anchors and _FROM_A_THING.search(stem))
    ):
        raise UserError(_FORM)
    things = {letter: thing for letter, (thing,) in zip(LETTERS, found, strict=False)}
    return Comparison(things, anchors[0] if anchors else None, closer)


def _record(images: Sequence[Path], question: str) -> Record:
    """A probed record of a question. Its images go where it says `<image>`, or else before it."""
    if not question.strip():
        raise UserError("the question is empty")
    texts = question.split("<image>") if "<image>" in question else [""] * len(images) + [question]
    if len(texts) != len(images) + 1:
        raise UserError(f"the question has {len(texts) - 1} <image> placeholders for {len(images)} images")
    pictures: list[Part] = [Image(str(path.absolute())) for path in images]
    parts = [part for pair in zip(texts, [*pictures, ""], strict=True) for part in pair if part]
    return probe(Record("0", (Message("user", tuple(parts)),)))


def _reply(model: str | Path | Endpoint, record: Record, asking: GenerationOptions, depth: Depth) -> Any:
    """In a gated mode, the reply also has the draft, the decision and the measurements."""
    respondent = Readout(depth) if asking.mode == "readout" else asking.respondent(model)
    if not asking.mode and respondent.inference_config.mode in GATES:
        asking = asking.model_copy(
            update={"mode": respondent.inference_config.mode if len(record.media) == 1 else "direct"}
        )
    if asking.mode in GATES:
        respondent = GatedModel(respondent, asking.mode, depth, {record.id})
    limit = asking.token_limit(respondent)
    ((_, (reply,)),) = respondent.respond(
        [asking.prompt(record, respondent)], max_new_tokens=limit, temperature=0.0, samples=1, seed=0
    )
    if isinstance(reply, Refusal):
        raise UserError(reply.cause)
    return reply


def _account(reply: Any, question: str) -> Iterator[str]:
    options = options_in(question)

    def named(letter: str) -> str:
        return ". ".join([letter, *options[LETTERS.index(letter) :][:1]])

    if reply.draft:
        yield f"Draft: {named(reply.draft)}"
    if reply.probability is not None:
        yield f"Probability of generating: {reply.probability:.1%}"
    if reply.result is None:
        yield "Measurements: none" + ", since it made no call" * reply.generated
    else:
        values = ", ".join(f"{name} {value:.2f} m" for name, value in reply.result.values.items())
        yield f"Measurements: {values or reply.result.text}"
    letter = choose(reply.text, options, finished=reply.finished)
    yield f"Answer: {named(letter) if letter else 'none could be read'}"


def _draw(record: Record, reply: Any, depth: Depth, out: Path) -> str:
    from mvstride.geoug.exports import keep, picture_kind
    from mvstride.geoug.pictures import depth_picture, encoded

    if not reply.generated:
        return f"No depth was generated, so {out} was not written; --mode always generates it"
    picture = depth_picture(depth.provider.depths([record])[0], reply.result and reply.result.readings)
    keep({out: encoded(picture, picture_kind(out))})
    return f"Wrote {out}"


def ask_and_tell(
    model: str | Path | Endpoint,
    images: Sequence[Path],
    question: str,
    asking: GenerationOptions,
    *,
    depth: str = "own",
    field_of_view: float | None = None,
    out: Path | None = None,
) -> Iterator[tuple[str, bool]]:
    """Texts to print, each with whether it is a warning. The reply comes before any file is written."""
    record, maps = _record(images, question), Depth(depth, model)
    if asking.mode in GATED_MODES and not images:
        raise UserError(f"the mode {asking.mode} needs an image")
    if out:
        from mvstride.geoug.exports import picture_kind

        picture_kind(out)
    if field_of_view and images:
        from mvstride.scenes.camera import intrinsics

        record = replace(record, meta={"K": intrinsics(*record.media[0].size, field_of_view).tolist()})
    if asking.mode == "readout":
        letters = list((comparison := typed_comparison(question)).things)
        record = replace(record, meta=record.meta | comparison.as_meta(letters))
    reply = _reply(model, record, asking, maps)
    yield reply.text.strip(), False
    if not reply.finished:
        yield "the reply was cut off; raise --max-new-tokens", True
    if hasattr(reply, "generated"):
        yield "\n".join(["", *_account(reply, question)]), False
        if out:
            yield _draw(record, reply, maps, out), not reply.generated
    elif out or field_of_view or depth != "own":
        yield "--depth, --fov and --out apply only in the modes adaptive, always and readout", True
