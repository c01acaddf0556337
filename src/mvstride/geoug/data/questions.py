"""A chosen comparison, as a record."""

from dataclasses import replace
from random import Random

from mvstride.evaluation.comparison import Comparison, Thing
from mvstride.geoug import wordings
from mvstride.geoug.data.balance import Choice
from mvstride.geoug.data.candidates import NO_ANCHOR, relative_gap
from mvstride.geoug.data.image_points import ImagePoint, Picture
from mvstride.geoug.data.rows import Origin, Row
from mvstride.geoug.data.settings import DataSettings
from mvstride.geoug.gate.trace import draft_reply
from mvstride.geoug.wordings import GATED_PROMPT


def question_row(
    id: str, choice: Choice, picture: Picture, origin: Origin, settings: DataSettings, rng: Random
) -> Row:
    view, near, far, anchor = (int(choice.candidate[key]) for key in ("view", "near", "far", "anchor"))
    metres = choice.candidate["metres"].astype(float).round(2)
    order = 1 if (choice.letter == "A") == choice.closer else -1
    image_points = [
        picture.image_points[index] for index in [near, far][::order] + [anchor] * (anchor != NO_ANCHOR)
    ]
    first, second, *rest = things = [_thing(image_point, choice.reference) for image_point in image_points]
    comparison = Comparison(
        {"A": first, "B": second}, rest[0] if rest else None, choice.closer, picture.aspect
    )
    is_named = settings.questions.say_kinds or choice.reference == "name"
    said = things if is_named else [replace(thing, name="object") for thing in things]
    phrases = [wordings.refer(thing, choice.reference, short=settings.short) for thing in said]

    kind = bool(rest), choice.closer
    if settings.short:
        question = wordings.SHORT_QUESTIONS[kind]
    else:
        question = rng.choice(wordings.QUESTIONS[kind][: settings.wordings])
        question += wordings.COORDINATE_NOTES[choice.reference]
    text = f"{question.format(anchor=phrases[-1])}\nA. {phrases[0]}\nB. {phrases[1]}"

    row = origin.row(id, comparison.task, (view,), picture.image, text)
    row["solution"] = choice.letter
    row["meta"] |= {
        **comparison.as_meta(phrases[:2]),
        "relative_gap": float(relative_gap(metres)),
        "metres": metres.tolist()[::order],
        "objects": [image_point.object for image_point in image_points],
        "reference": choice.reference,
        "K": picture.K,
        "depth": picture.depth,
    }
    if origin.split == "stage1":
        reply = draft_reply(comparison, choice.letter, settings.questions.reply_boxes)
        system = {"role": "system", "content": GATED_PROMPT}
        row["messages"] = [system, *row["messages"], {"role": "assistant", "content": reply}]
    return row


def _thing(image_point: ImagePoint, reference: wordings.Reference) -> Thing:
    return (
        replace(image_point.thing, name=image_point.name)
        if reference == "name" and image_point.name
        else image_point.thing
    )
