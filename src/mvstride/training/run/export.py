"""Writes `final/`: a plain Hugging Face model that loads alone, under any name."""

import shutil
from pathlib import Path

import torch

from mvstride.errors import UserError
from mvstride.files import staged
from mvstride.models.loader import ADAPTER, BASE, DTYPES, has_adapter, load_weights, save_weights
from mvstride.training.job import TrainingJob
from mvstride.training.recipe import SECTIONS
from mvstride.training.run.checkpoints import WRITE_ERRORS
from mvstride.training.run.inference_config import trained_inference_config
from mvstride.training.tuning import load_trainable


def export(job: TrainingJob, start: Path, weights: dict[str, torch.Tensor], target: Path) -> None:
    """Put the trained weights into a fresh copy of the starting model.

    That copy has been through neither ZeRO nor the forest's attention, so it saves with the base model's
    weight names and configuration.
    """
    model, adapted = load_trainable(job.recipe, job.family, start)
    try:
        with staged(target, durable=True) as partial, torch.no_grad():
            job.plugin.save(job, weights, partial)
            for module in filter(None, (section.module for section in SECTIONS.values())):
                if (start / module).is_dir() and not (partial / module).exists():  # not trained here
                    shutil.copytree(start / module, partial / module)
            for name, weight in weights.items():
                model.get_parameter(name).copy_(weight)
            if adapted:
                base = start / BASE if has_adapter(start) else start
                save_weights(load_weights(base, DTYPES[job.recipe.precision]), partial / BASE)
                adapted.active_peft_config.base_model_name_or_path = str((target / BASE).resolve())
                adapted.save_pretrained(partial / ADAPTER, save_embedding_layers=False)
                model = adapted.merge_and_unload()
            save_weights(model, partial)
            job.family.processor.save_pretrained(partial)
            trained_inference_config(job).save(partial)
    except WRITE_ERRORS as error:
        raise UserError(
            f"cannot write {target}; is the disk full? The checkpoints are kept. {error}"
        ) from None
