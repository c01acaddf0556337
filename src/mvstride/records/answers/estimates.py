"""Numbers that earn partial credit: the one that a reply gives, and its mean relative accuracy."""

from mvstride.questions.reading.units import unit_named
from mvstride.questions.reading.values import COUNT, bare_value, stated_values
from mvstride.records.answers.grader import final_texts
from mvstride.records.answers.open_answers import open_answers, simplified

# One minus each of the thresholds 0.50, 0.55, ..., 0.95, with the rounding of the official scorers'
# `numpy.linspace`. Two come out just below 0.45 and 0.2, so an error of exactly 20% passes only six.
_ALLOWED_ERRORS = [1 - (0.5 + step * ((0.95 - 0.5) / 9)) for step in range(10)]
TOLERANCE = "5% for full credit, and 50% for any"


def stated_number(reply: str, question: str, unit: str = "", *, finished: bool = True) -> float | None:
    """The one number that `reply` commits to, in `unit` (such as "cm"), or as a count without one.

    None for a range, several answers, a bound, or a quantity of another kind.
    """
    wanted = unit_named(unit) if unit else None
    dimension, numbers = wanted.dimension if wanted else COUNT, set()
    for answer in open_answers(final_texts(reply, finished)):
        bare = bare_value(answer)
        values = [bare] if bare else stated_values(answer, simplified(question), dimension)
        if not values or any(value.unit and value.dimension != dimension for value in values):
            return None
        numbers |= {v.size / wanted.scale if wanted and v.unit else v.number for v in values}
    return float(numbers.pop()) if len(numbers) == 1 else None


def relative_error(value: float, reference: float) -> float:
    """As a share of `reference`. Against zero, it is the absolute error."""
    return abs((value - reference) / reference) if reference else abs(value)


def mean_relative_accuracy(value: float, reference: float) -> float:
    """The share of the ten tolerances 50%, 45%, ..., 5% that `value` is within."""
    error = relative_error(value, reference)
    return sum(error <= allowed for allowed in _ALLOWED_ERRORS) / len(_ALLOWED_ERRORS)
