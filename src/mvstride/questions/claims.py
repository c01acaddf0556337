"""The quantities that a reasoning chain states, checked against the geometry in its record's `meta`."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from statistics import fmean
from typing import Any, NamedTuple

from mvstride.questions.chains.statements import IMAGE_NOUN, statements
from mvstride.questions.chains.truth import Topic, Truth
from mvstride.questions.quantities import NUMBER, miss, plain

# What a chain observes of a landmark, and how many such quantities it takes to tie two images together.
LANDMARK_KINDS, EVIDENCE_PER_PAIR = ("bearing", "distance", "facing", "wall"), 2

# A prompt's rollouts come one after another.
_truth = lru_cache(maxsize=64)(Truth)


class Claim(NamedTuple):
    topic: Topic
    stated: float
    true: float

    @property
    def miss(self) -> float:
        """The error, in tolerances."""
        return miss(self.topic.kind, self.stated, self.true)

    @property
    def holds(self) -> bool:
        return self.miss <= 1


def has_geometry(meta: Any) -> bool:
    return isinstance(meta, Mapping) and isinstance(meta.get("geometry"), str) and bool(meta["geometry"])


def check(chain: str, meta: Mapping[str, Any]) -> list[Claim]:
    """Every claim in `chain` (a whole reply will do) that the geometry can settle, in order."""
    truth = _truth(meta["geometry"])
    return [
        Claim(topic, stated, true)
        for topic, stated in statements(chain, truth)
        if (true := truth.value(topic)) is not None
    ]


def grounding(chain: str, meta: Mapping[str, Any]) -> float:
    """From 0 to 1: the share of the quantities under the question that the chain states truly.

    A topic scores 1 within tolerance and 0 from twice that, and of several guesses the worst counts. The
    images may be tied together by any shared object or pair of cameras, so such topics of a kind stand in
    for each other. They score their mean, and stating more of them than needed gains nothing. All that is
    observed of landmarks counts as one kind, so that no sound way to derive the motion is preferred.
    """
    truth = _truth(meta["geometry"])
    scores: dict[Topic, float] = {}
    for claim in check(chain, meta):
        topic = _in_order(claim.topic)
        scores[topic] = min(scores.get(topic, 1.0), max(2 - claim.miss, 0.0))
    asked_about = {thing for _, thing in truth.roles if thing is not None} | set(truth.counts)
    needs = [_in_order(topic) for topic in truth.needs if topic not in truth.evidence]
    credit = sum(scores.pop(topic, 0.0) for topic in needs if topic.subject in asked_about)

    def pool(topic: Topic) -> str:
        return "landmark" if truth.evidence and topic.kind in LANDMARK_KINDS else topic.kind

    places = Counter(pool(topic) for topic in needs if topic.subject not in asked_about)
    evidence = min(len(truth.evidence), EVIDENCE_PER_PAIR * places["turn"])
    places["landmark"] += evidence
    stand_ins = defaultdict(list)
    for topic, score in scores.items():
        stand_ins[pool(topic)].append(score)
    credit += sum(fmean(found) * min(len(found), places[kind]) for kind, found in stand_ins.items())
    return credit / max(len(needs) + evidence, 1)


def _in_order(topic: Topic) -> Topic:
    return topic._replace(images=tuple(sorted(topic.images)))


def same_facts(original: str, rewrite: str, meta: Mapping[str, Any]) -> bool:
    """Whether a rewritten chain makes the original's claims and has its numbers, the conclusion's too."""

    def facts(text: str) -> tuple[set[Claim], set[float]]:
        unlabelled = re.sub(rf"(?:{IMAGE_NOUN}|camera) ?\d", "", plain(text))
        return set(check(text, meta)), set(map(float, re.findall(rf"(?<![\w.])-?{NUMBER}", unlabelled)))

    return facts(original) == facts(rewrite)
