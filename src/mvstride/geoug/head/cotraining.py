"""Co-training: the supervised objective, with a flow-matching loss for its generation records."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch
from scipy.special import expit

from mvstride.batching.collator import PackedBatch, upload
from mvstride.errors import UserError
from mvstride.geoug.codec import encode_depth, fill_holes
from mvstride.geoug.config import Architecture, Generation
from mvstride.geoug.head.conditions import Conditions, as_tensor
from mvstride.geoug.head.latent_codec import LatentCodec
from mvstride.geoug.head.model import GenerationHead, save_head, stored_settings
from mvstride.inference.ranks import Ranks
from mvstride.models.families import Family
from mvstride.models.loader import DTYPES
from mvstride.models.location import HEAD, has_head, locate, model_digests
from mvstride.records import RecordTable, Target
from mvstride.records.media.loading import load_target
from mvstride.training.engines.base import Engine
from mvstride.training.job import TrainingJob
from mvstride.training.objectives.reference import Reference
from mvstride.training.objectives.sft import StepRecords, StepRow, Supervised
from mvstride.training.plugins import Plugin
from mvstride.training.recipe import Recipe
from mvstride.training.run.log import Log


def target_picture(target: Target, head: Architecture) -> tuple[torch.Tensor, torch.Tensor]:
    """The picture to generate, and its holes. Depth is never blended, which would invent it at edges."""
    if target.kind == "image":
        return as_tensor(load_target(target), head.size), torch.zeros(1, *head.size[::-1], dtype=torch.bool)
    depth = np.array(PIL.Image.fromarray(load_target(target)).resize(head.size, PIL.Image.Resampling.NEAREST))
    code = encode_depth(torch.from_numpy(fill_holes(depth)), head.depth_codec)
    return code, torch.from_numpy(depth <= 0)[None]


@dataclass(frozen=True)
class GenerationBatch:
    """A row's generation records."""

    given: Conditions
    pictures: torch.Tensor
    holes: torch.Tensor
    draws: list[tuple[int, int]]  # the step and each record's place in it, from which its noise follows
    weights: torch.Tensor  # each record's `loss_weight`; 0 for the stand-in of a row without any
    step_weight: float  # the sum of those over the whole step, on all ranks


@dataclass(frozen=True)
class GenerationCollator:
    """Builds a packed batch's `GenerationBatch`, in a data worker."""

    family: Family
    head: Architecture
    in_step: bool  # whether this rank must keep in step with others, so that the head runs on every row

    def __call__(self, step: StepRecords, members: list[int], row: PackedBatch) -> GenerationBatch | None:
        targets = {place: target for place, i in enumerate(members) if (target := step.records[i].target)}
        if not targets:
            blank = torch.zeros(1, 3, *self.head.size[::-1])
            stand_in = GenerationBatch(
                Conditions.blank(self.head), blank, blank[:, :1], [(step.number, 0)], torch.zeros(1), 1.0
            )
            return stand_in if self.in_step else None
        pictures, holes = zip(
            *(target_picture(target, self.head) for target in targets.values()), strict=True
        )
        return GenerationBatch(
            Conditions.of(row, [step.sequences[i] for i in members], list(targets), self.family, self.head),
            torch.stack(pictures),
            torch.stack(holes),
            [(step.number, members[place]) for place in targets],
            torch.tensor(
                [step.records[members[place]].loss_weight for place in targets], dtype=torch.float32
            ),
            sum(record.loss_weight for record in step.records if record.target) or 1.0,
        )


class CoTrained(Supervised):
    """The loss is the mean over the step's text tokens, plus `weight` times the mean over its pictures."""

    def __init__(
        self, job: TrainingJob, engine: Engine, steps: range, head: GenerationHead, settings: Generation
    ) -> None:
        super().__init__(job, engine, steps, GenerationCollator(job.family, settings, engine.ranks.launched))
        self.head, self.settings = head, settings
        self.sums = torch.zeros(3, device=engine.ranks.device)  # weighted: pictures, losses, known shares

    def losses(self, item: StepRow) -> tuple[torch.Tensor, torch.Tensor | float]:
        if (requests := item.extra) is None:
            return super().losses(item)
        row = item.row.to(self.engine.ranks.device)
        log_probs, errors = self.engine.log_probs(row, also=lambda hidden: self._errors(hidden, requests))
        known = self.head.latent_codec.known(upload(requests.holes, errors.device)).flatten(1)
        losses = (errors.flatten(1) * known).sum(1) / known.sum(1).clamp(min=1)
        weights = upload(requests.weights, errors.device)
        self.sums += (torch.stack([torch.ones_like(losses), losses.detach(), known.mean(1)]) * weights).sum(1)
        picture_loss = (losses * weights).sum() * (self.settings.weight / requests.step_weight)
        return -(log_probs * row.target_weights).sum(), picture_loss

    def _errors(self, hidden: torch.Tensor, requests: GenerationBatch) -> torch.Tensor:
        settings, shape, training = self.settings, self.head.latent_codec.shape, torch.is_grad_enabled()
        randoms = [np.random.default_rng([self.job.recipe.seed, *draw]) for draw in requests.draws]
        # Adding log(s) before the sigmoid shifts a time t to s t / (1 + (s - 1) t).
        noise, time, sees = (
            upload(np.array(values, np.float32), hidden.device)
            for values in (
                [random.standard_normal(shape, np.float32) for random in randoms],
                [expit(random.normal() + np.log(settings.shift)) for random in randoms],
                [random.random() >= settings.source_dropout * training for random in randoms],
            )
        )
        if training and requests.draws[0][0] <= settings.warmup_steps:
            hidden = hidden.detach()
        guidance = self.head.guidance(hidden, requests.given, sees[:, None, None, None])
        return self.head.errors(
            self.head.latent_codec.encode(upload(requests.pictures, hidden.device)), noise, time, guidance
        )

    def _figures(self, prefix: str) -> dict[str, float]:
        count, loss, known = self.engine.ranks.sum(self.sums).tolist()
        self.sums.zero_()
        means = {"generation_loss": loss / count, "generation_known_share": known / count} if count else {}
        return {prefix + name: value for name, value in means.items()}

    def train(self, step: int) -> dict[str, float]:
        return super().train(step) | self._figures("")

    def validate(self, records: RecordTable) -> dict[str, float]:
        return super().validate(records) | self._figures("eval_")


class CoTraining(Plugin):
    """Continues the starting model's head, or makes a new one."""

    settings: Generation
    latent_codec: LatentCodec
    head: GenerationHead

    def check(self, job: TrainingJob, start: Path) -> None:
        settings = job.recipe.section(Generation)
        assert settings
        self.settings = settings
        if not job.records.generates.any():
            raise UserError(
                f"generation: {job.recipe.data} has no generation record, which is one with a target_image "
                "or target_depth and no reply"
            )
        if has_head(start):
            stored = stored_settings(start / HEAD)
            for key in Architecture.model_fields:
                if getattr(stored, key) != getattr(self.settings, key):
                    held = f"{start / HEAD}, which has {getattr(stored, key)}"
                    raise UserError(f"generation.{key}: this stage continues {held}")
        self.latent_codec = LatentCodec(self.settings, start / HEAD if has_head(start) else None)

    def content(self, job: TrainingJob, start: Path) -> dict[str, Any]:
        vae = self.settings.vae
        return {"vae": model_digests(locate(vae))} if vae and not has_head(start) else {}

    def _new_head(self, job: TrainingJob) -> GenerationHead:
        return GenerationHead(
            self.settings, self.latent_codec, job.family.config.get_text_config().hidden_size
        )

    def notes(self, job: TrainingJob) -> list[str]:
        with torch.device("meta"):
            size = sum(parameter.numel() for parameter in self._new_head(job).parameters())
        records = f"{job.records.generates.sum():,} records"
        return [f"Generation: {records}, and a head of {size:,} parameters, which the estimates leave out"]

    def before_loading(self, job: TrainingJob, start: Path, ranks: Ranks) -> None:
        self.latent_codec.load(ranks.device)

    def attach(self, job: TrainingJob, start: Path, model: torch.nn.Module) -> None:
        torch.manual_seed(job.recipe.seed)
        self.head = self._new_head(job)
        if has_head(start):
            self.head.load(start / HEAD)
        model.add_module(HEAD, self.head.to(DTYPES[job.recipe.precision]).eval())

    def objective(
        self, job: TrainingJob, engine: Engine, steps: range, reference: Reference | None, log: Log
    ) -> CoTrained:
        return CoTrained(job, engine, steps, self.head, self.settings)

    def save(self, recipe: Recipe, start: Path, weights: dict[str, torch.Tensor], folder: Path) -> None:
        settings = recipe.section(Generation)
        assert settings
        if not hasattr(self, "latent_codec"):  # a checkpoint is exported, and no job has loaded the VAE
            saved = start / HEAD if has_head(start) else None
            self.latent_codec = LatentCodec(settings, saved).load(torch.device("cpu"))
        own = {
            name.removeprefix(f"{HEAD}."): weight.to(DTYPES[recipe.precision])
            for name, weight in weights.items()
            if name.startswith(f"{HEAD}.")
        }
        save_head(settings, self.latent_codec, own, folder / HEAD)
