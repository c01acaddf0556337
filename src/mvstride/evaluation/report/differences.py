"""What else differs between two things that a report compares, and what a run has yet to do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mvstride.evaluation.report.runs import Run, StageResults, StoredScore
from mvstride.evaluation.tables import Table
from mvstride.inference.backends import VIDEO_BUDGETS
from mvstride.provenance import Provenance

_NOT_COMPARED = ("model", "questions", "prompt_parts")
"""Content that is meant to differ, or whose difference is reported under another name."""


def _engine(before: Provenance, after: Provenance, what: str) -> list[str]:
    """A line if mvstride's code differed. Old results do not record it; two such give no line."""
    changed = after.changed_engine(before) if before.engine is not None or after.engine is not None else ""
    return [f"{what} by other code of mvstride ({changed})"] * bool(changed)


def in_evaluation(before: StoredScore, after: StoredScore) -> list[str]:
    """What differs in how two models were asked or scored, apart from the models themselves."""

    def without_the_model(side: StoredScore) -> Provenance:
        made = side.provenance
        settings = {key: value for key, value in made.settings.items() if key not in ("model", "endpoint")}
        # Provenance leaves out a video budget that is the model's own. The score has the one that was used.
        settings |= {
            key: side.score[key] for key in VIDEO_BUDGETS if key in before.score and key in after.score
        }
        # With other questions or in another mode, these could not be the same.
        comparable = all(before.score[key] == after.score[key] for key in ("questions", "mode"))
        content = {
            key: known for key, known in made.content.items() if comparable and key not in _NOT_COMPARED
        }
        return replace(made, settings=settings, content=content, engine={})

    found = without_the_model(after).differences(without_the_model(before))
    instructions = [side.score.get("instruction") for side in (before, after)]
    # Only direct mode has one. Where the prompts are the same, an older score just does not record it.
    prompts = {side.provenance.content.get("prompts", side.folder) for side in (before, after)}
    if (
        instructions[0] != instructions[1]
        and before.score["mode"] == after.score["mode"]
        and len(prompts) > 1
    ):
        then, now = ("not recorded" if text is None else repr(text) for text in instructions)
        found.append(f"instruction: {then} then, {now} now")
    engine = _engine(before.provenance, after.provenance, "answered")
    return found + (engine or _engine(before.grading, after.grading, "scored"))


def _trained(run: Run) -> dict[str, StageResults]:
    return {stage.name: stage for stage in run.stages if stage.record}


def in_training(first: Run, other: Run) -> Iterator[str]:
    """How `other`'s stages were trained otherwise than those of `first`."""
    theirs, own = _trained(first), _trained(other)
    if not theirs or not own:
        return
    if list(theirs) == [first.name] and list(own) == [other.name]:  # two single stages
        theirs = {other.name: theirs[first.name]}
    starts_alike = True
    for name in dict.fromkeys([*theirs, *own]):
        if (before := theirs.get(name)) and before.record and (after := own.get(name)) and after.record:
            new = Provenance.load(after.record)
            old = Provenance.load(before.record, new)
            new = Provenance.load(after.record, old)
            if not starts_alike:  # then the starting model differs for a reason already given
                old = replace(old, content=old.content | {"model": new.content["model"]})
            found = new.differences(old) + _engine(old, new, "trained")
        else:
            found = [f"only in {(other if name in own else first).name}"]
        starts_alike = starts_alike and not found
        yield from (f"{name}: {line}" for line in found)


def carried_over(run: Run) -> Iterator[str]:
    """Each stage that was trained with more than one version of the user's code."""
    for name, stage in _trained(run).items():
        for event in Provenance.load(stage.record).history if stage.record else ():
            if event["event"] == "new code":
                yield f"{name} went on after step {event['step']} with new code in {event['changed']}."


def unfinished_table(runs: Sequence[Run]) -> Table | None:
    seeds = [seed for run in runs for seed in run.seeds]
    rows = [[seed.name, stage, lacks] for seed in seeds for stage, lacks in seed.missing.items()]
    note = "The other tables show these runs as far as they have come."
    return Table("Not finished", ["run", "stage", "yet to finish"], rows, [note]) if rows else None
