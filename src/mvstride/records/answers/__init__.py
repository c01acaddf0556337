"""The one grader: what a reply commits to and whether that is right, for rewards and evaluation alike."""

from mvstride.records.answers.explanations import explain, tolerance_text
from mvstride.records.answers.grader import choose, direct_reply, grade, is_correct, solution_problem
from mvstride.records.answers.options import Options, known_options, options_in
from mvstride.records.answers.replies import (
    completion_text,
    is_unfinished,
    is_well_formed,
    last_turn,
    split_reply,
)

__all__ = [
    "Options",
    "choose",
    "completion_text",
    "direct_reply",
    "explain",
    "grade",
    "is_correct",
    "is_unfinished",
    "is_well_formed",
    "known_options",
    "last_turn",
    "options_in",
    "solution_problem",
    "split_reply",
    "tolerance_text",
]
