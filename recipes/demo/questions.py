"""The demo's questions about two views from one spot. They name no object and need no arithmetic, since a
tiny model cannot learn those in minutes. docs/tutorials/5-your-own-question-type.md explains such a file.
"""

from dataclasses import dataclass

from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.types.base import Draw, Fact, ObjectRef, require, short_answer
from mvstride.questions.types.directions import DIAGONAL
from mvstride.questions.types.group import Group
from mvstride.questions.types.level3_cameras import MIN_TILT, MIN_TURN
from mvstride.questions.types.problem import Posed, Problem, multiple_choice

# Each class is a direction in the picture, in degrees clockwise from straight up.
SWINGS = dict(
    zip(DIAGONAL, [("right", "up"), ("right", "down"), ("left", "down"), ("left", "up")], strict=True)
)
WORDS = [("first", "second"), ("earlier", "later")]  # for image 1 and image 2
CLASSES = {sides: angle for angle, sides in SWINGS.items()}


@short_answer(2, ["Did the camera turn left or right?"])
def turn_side(layout: SceneLayout, first: int, second: int) -> Fact:
    turn = layout.turn(first, second)
    require(abs(turn) >= MIN_TURN)
    side = "right" if turn > 0 else "left"
    return Fact(f"The camera turns {side}.", value=side, bucket=side)


@short_answer(2, ["Did the camera tilt up or down?"])
def tilt_side(layout: SceneLayout, first: int, second: int) -> Fact:
    change = layout.cameras[second].tilt - layout.cameras[first].tilt
    require(abs(change) >= MIN_TILT)
    side = "up" if change > 0 else "down"
    return Fact(f"The camera tilts {side}.", value=side, bucket=side)


@dataclass(slots=True, kw_only=True)
class Swing(Problem):
    """From the first role's view to the second's. `word` is what the question calls the former."""

    word: str
    checked: float
    """The share of chains that go through the options before they answer."""

    def pose(self, group: Group) -> Posed:
        turn, tilt = (group.ask(kind, (0, 1)) for kind in (turn_side, tilt_side))
        group.link(f"The camera turns {turn} and tilts {tilt}.")
        options = [" and ".join(sides) for sides in SWINGS.values()]
        conclusion = f"From image {self.roles[0].slot + 1} that is {options[self.answer]}."
        return Posed({"word": self.word}, options, conclusion, check=group.rng.random() < self.checked)


def _swing(draw: Draw, checked: float) -> Swing:
    start, end = draw.slots(2)
    views = draw.views[start], draw.views[end]
    turn, tilt = (kind.function(draw.layout, *views).value for kind in (turn_side, tilt_side))
    roles, answer = (ObjectRef(start), ObjectRef(end)), DIAGONAL.index(CLASSES[turn, tilt])
    return Swing(draw.views, roles, DIAGONAL, answer, word=draw.choice(WORDS)[start], checked=checked)


@multiple_choice(["Which way does the view swing from the {word} image to the other?"])
def swing(draw: Draw) -> Problem:
    return _swing(draw, checked=1)


@multiple_choice(["How does the camera's aim change from the {word} image to the other?"])
def aim_change(draw: Draw) -> Problem:
    """Most of these chains are right but skip the options, which a tiny model cannot afford to do. That
    leaves GRPO something to find: rollouts that check the options earn more.
    """
    return _swing(draw, checked=0.3)
