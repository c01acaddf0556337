"""The question types: the built-in ones, and those in the user's own files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from mvstride.errors import UserError
from mvstride.provenance import digest
from mvstride.provenance.user_code import fresh_imports, load_hook
from mvstride.questions.types import (
    level1,
    level1_choices,
    level2,
    level3_cameras,
    level3_counts,
    level3_objects,
    level3_sizes,
)
from mvstride.questions.types.base import QuestionType
from mvstride.questions.types.extended import (
    changes,
    distances,
    estimates,
    gaps,
    multi_step,
    navigation,
    regions,
    sides,
)

QuestionTypes = dict[str, QuestionType]


def _types_among(values: Iterable[object]) -> list[QuestionType]:
    return [value for value in values if isinstance(value, QuestionType)]


TYPES: QuestionTypes = {
    kind.name: kind
    for module in (
        *(level1, level1_choices, level2, level3_cameras, level3_counts, level3_objects, level3_sizes),
        *(regions, distances, navigation, sides, changes, gaps, estimates, multi_step),
    )
    for kind in _types_among(vars(module).values())
}


def load_types(files: Sequence[Path]) -> QuestionTypes:
    """The built-in types by name, followed by those that `files` define or import."""
    types = dict(TYPES)
    if not files:
        return types
    with fresh_imports([file.expanduser() for file in files]):
        for file in dict.fromkeys(files):
            # Workers send back instances of the file's classes, which pickle finds by this name.
            module = f"mvstride_question_types_{digest(file)}"
            found = _types_among(load_hook(file, "__dict__", key="question_types", module=module).values())
            if all(TYPES.get(kind.name) is kind for kind in found):
                raise UserError(
                    f"question_types: {file} has no function with @short_answer or @multiple_choice"
                )
            for kind in found:
                if types.setdefault(kind.name, kind) is not kind:
                    raise UserError(
                        f"question_types: there already is a type {kind.name}; rename the function in {file}"
                    )
    return types
