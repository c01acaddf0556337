"""One adapter per model family: ours in this folder, and the user's own in `families/<model_type>.py`."""

import importlib
import pkgutil
from pathlib import Path
from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from mvstride.errors import UserError
from mvstride.models.families.base import Family
from mvstride.models.inference_config import InferenceConfig
from mvstride.models.location import FAMILIES, family_file
from mvstride.models.recurrence import LAYER_TYPE
from mvstride.models.storage.settings_files import load_processor
from mvstride.provenance.user_code import load_hook

BUILT_IN: dict[str, type[Family]] = {
    model_type: member
    for found in pkgutil.iter_modules(__path__)
    for member in vars(importlib.import_module(f"{__name__}.{found.name}")).values()
    if isinstance(member, type) and issubclass(member, Family)
    for model_type in member.model_types
}
# Settings of a language model that change what it computes, and that our attention and output head lack.
UNSUPPORTED_SETTINGS = (
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "attention_chunk_size",
    "logit_scale",
)


def _family_class(folder: Path, model_type: str) -> type[Family]:
    if path := family_file(folder):
        family = load_hook(path, "FAMILY", key="model family", module=f"{FAMILIES}.{path.stem}")
        if not (isinstance(family, type) and issubclass(family, Family)):
            raise UserError(f"model family: FAMILY in {path} must be a subclass of Family")
        if missing := sorted(family.__abstractmethods__):
            raise UserError(f"model family: FAMILY in {path} must define {', '.join(missing)}")
        return family
    if model_type == "internvl_chat":
        raise UserError(
            f"model: {folder} is InternVL in its makers' format, which needs their code. Give the model in "
            "transformers' format, whose name ends in -HF, such as OpenGVLab/InternVL3_5-8B-HF. For weights "
            "of your own, InternVL's repository has the converter internvl_custom2hf.py"
        )
    if model_type not in BUILT_IN:
        raise UserError(
            f"model: {folder} is a {model_type} model; mvstride supports {', '.join(sorted(BUILT_IN))}. "
            f"To add it, write {FAMILIES / model_type}.py, as docs/tutorials/4-your-own-model-family.md shows"
        )
    return BUILT_IN[model_type]


def _refuse_other_attention(folder: Path, text: Any, family: type[Family]) -> None:
    """The prefix forest gives every layer plain causal attention, so any other would silently be replaced."""
    needs = [name for name in UNSUPPORTED_SETTINGS if getattr(text, name, None) is not None]
    if kinds := getattr(text, "layer_types", None):
        known = {"full_attention", LAYER_TYPE} if family.recurrent_layer_modules else {"full_attention"}
        needs += sorted(set(kinds) - known)
    elif getattr(text, "sliding_window", None) and getattr(text, "use_sliding_window", True):
        needs.append("sliding_window")
    if needs:
        raise UserError(f"model: {folder} needs {' and '.join(needs)}, which mvstride's attention lacks")


def load_family(folder: Path, inference_config: InferenceConfig) -> Family:
    """The adapter for the architecture in `folder`, with its processor set to the given budgets."""
    try:
        # The type comes first, since transformers cannot read the config of a model that it lacks.
        if not (model_type := PreTrainedConfig.get_config_dict(folder)[0].get("model_type")):
            raise ValueError("config.json has no model_type")
        family = _family_class(folder, model_type)
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        _refuse_other_attention(folder, config.get_text_config(), family)
        if quantized := getattr(config, "quantization_config", None):
            method = quantized.get("quant_method", "an unnamed method")
            raise UserError(
                f"model: {folder} is quantized with {method}; give its unquantized weights. "
                "For QLoRA, set load_in_4bit: true, which quantizes them as they load"
            )
        processor = load_processor(folder)
    except (ValueError, OSError) as error:
        raise UserError(f"model: cannot read the config and processor in {folder}: {error}") from None
    if not getattr(processor, "chat_template", None):
        raise UserError(f"model: {folder} has no processor with a chat template")
    tokenizer = processor.tokenizer
    # Without its vocabulary files, transformers builds a tokenizer that knows only the special tokens.
    if set(tokenizer.encode("Where is it?", add_special_tokens=False)) <= set(tokenizer.all_special_ids):
        raise UserError(
            f"model: the tokenizer in {folder} has no vocabulary; "
            "copy tokenizer.json, or vocab.json and merges.txt, from the base model"
        )
    rows = config.get_text_config().vocab_size
    if (tokens := len(tokenizer)) > rows:
        raise UserError(
            f"model: the tokenizer in {folder} has {tokens:,} tokens, but the model has embeddings for "
            f"{rows:,}; after adding tokens, call resize_token_embeddings and save the model again"
        )
    return family(config, processor, inference_config)
