"""GeoUG's answer modes: a model that may measure on a depth map, and measuring with no model at all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mvstride import extensions
from mvstride.errors import UserError
from mvstride.evaluation.comparison import comparison_of
from mvstride.evaluation.generation import digest
from mvstride.evaluation.items import Verdict
from mvstride.evaluation.modes import DIRECT, Answer, AnswerMode, ModeContext, ModeSetup
from mvstride.geoug.evaluation.ask import AskOptions, draw_measurements, explain, typed_comparison
from mvstride.geoug.gate.backends import GATES, Depth, GatedModel, Readout, was_trained_for
from mvstride.geoug.wordings import GATED_PROMPT
from mvstride.inference.backends import Backend
from mvstride.inference.journal import write_lines
from mvstride.models import location
from mvstride.models.inference_config import InferenceConfig
from mvstride.records.formats.dialects import with_system_prompt
from mvstride.records.record import Record
from mvstride.settings import validate

DECISIONS = "decisions.jsonl"
"""Beside a score: what was done with each gated question in each option order, for the report."""


def _depth_option(options: Mapping[str, Any]) -> str:
    return str(options.get("depth", extensions.EVALUATE_OPTIONS["depth"]))


def _depth(context: ModeContext) -> Depth:
    return context.shared.setdefault("depth", Depth(_depth_option(context.options), context.model))


def _decision(verdict: Verdict, row: Mapping[str, Any]) -> dict[str, Any]:
    item = verdict.item
    return {
        "id": item.id,
        "question": item.question,
        "cluster": item.cluster,
        "right": bool(verdict.right),
        "draft_right": row["draft"] and row["draft"] == item.record.solution,
        "probability": row["probability"],
        "generated": row["generated"],
        "failed": row["generated"] and not row["measured"],
    }


class GatedMode(AnswerMode):
    """The model drafts an answer, and then measures always, never, or where it decides to (adaptive)."""

    needs = "meta.comparison"
    usual_limit = 512

    def __init__(self, name: str) -> None:
        self.name, self.measures = name, name != "never"

    def prompt(self, record: Record, config: InferenceConfig, instruction: str = "") -> Record:
        return with_system_prompt(replace(record, messages=record.prompt), GATED_PROMPT)

    def is_default_for(self, record: Record) -> bool:
        return comparison_of(record) is not None

    def is_as_trained(self, config: InferenceConfig) -> bool:
        return config.mode in GATES

    def suits(self, model: str | Path, options: Mapping[str, Any]) -> bool:
        if self.uses_model and not was_trained_for(self.name, InferenceConfig.load(model)):
            return False
        needs_head = self.measures and _depth_option(options) == "own"
        return not needs_head or location.has_head(location.locate(model, weights=False))

    def _backend(self, records: Sequence[Record], context: ModeContext) -> Backend:
        return GatedModel(context.backend, self.name, _depth(context), {record.id for record in records})

    def set_up(self, records: Sequence[Record], context: ModeContext) -> ModeSetup:
        backend, gated, depth = self._backend(records, context), {"gated": digest(records)}, _depth(context)
        if not self.measures:
            return ModeSetup(backend, gated, gated)
        # A readout has no language model, so the score names the provider where it would say "own".
        shown = depth.name if context.options["mode"] == "readout" else _depth_option(context.options)
        return ModeSetup(backend, gated | depth.identity(records), gated | {"depth": shown})

    def details(self, reply: Any) -> dict[str, Any]:
        if not hasattr(reply, "generated"):  # a question that was asked directly
            return {}
        decision = {key: getattr(reply, key) for key in ("draft", "probability", "generated")}
        return decision | {"measured": reply.result.values if reply.result else None}

    def score(
        self,
        verdicts: Sequence[Verdict],
        rows: Mapping[str, Mapping[str, Any]],
        folder: Path,
        setup: ModeSetup,
    ) -> dict[str, Any]:
        decisions = [_decision(v, rows[v.item.id]) for v in verdicts if "generated" in rows[v.item.id]]
        write_lines(folder / DECISIONS, decisions)
        generated = sum(row["generated"] for row in decisions)
        rate, failed = generated / len(decisions), sum(row["failed"] for row in decisions) / max(1, generated)
        remark = f"Generation rate {rate:.1%} (depth: {setup.facts.get('depth')}); failed calls {failed:.1%}."
        return {"generation_rate": rate, "failed_calls": failed, "remarks": [remark] * self.measures}

    def ask(self, record: Record, context: ModeContext) -> Answer:
        if not context.options["mode"] and len(record.media) != 1:  # The gate is trained on single images.
            return DIRECT.ask(record, context)
        if not record.media:
            raise UserError(f"the mode {self.name} needs an image")
        given = {name: context.options.get(name) for name in AskOptions.model_fields}
        options = validate(AskOptions, given, "options")
        if options.out:
            from mvstride.geoug.exports import picture_kind

            picture_kind(options.out)
        if options.fov:
            from mvstride.scenes.camera import intrinsics

            K = intrinsics(*record.media[0].size, options.fov)
            record = replace(record, meta=record.meta | {"K": K.tolist()})
        reply = self.reply(record, self._backend([record], context), context)
        lines, warnings = list(explain(reply, record.prompt[-1].text)), []
        if options.out and reply.generated:
            try:
                draw_measurements(record, reply, _depth(context), options.out)
            except (UserError, OSError) as error:
                raise UserError(f"{error}\nThe reply was: {reply.text.strip()}") from None
            lines.append(f"Wrote {options.out}")
        elif options.out:
            warnings = [
                f"no depth was generated, so {options.out} was not written; --mode always generates it"
            ]
        return Answer(reply.text.strip(), reply.finished, self.details(reply), lines, warnings)


class ReadoutMode(GatedMode):
    """The baseline with no language model: the question's own points are measured on the depth map."""

    uses_model = False

    def prompt(self, record: Record, config: InferenceConfig, instruction: str = "") -> Record:
        return record

    def can_answer(self, record: Record) -> bool:
        return self.is_default_for(record)

    def _backend(self, records: Sequence[Record], context: ModeContext) -> Backend:
        return Readout(_depth(context))

    def ask(self, record: Record, context: ModeContext) -> Answer:
        comparison = typed_comparison(record.prompt[-1].text)
        return super().ask(replace(record, meta=comparison.as_meta(list(comparison.things))), context)


ADAPTIVE, ALWAYS, NEVER = GatedMode("adaptive"), GatedMode("always"), GatedMode("never")
READOUT = ReadoutMode("readout")
