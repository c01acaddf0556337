"""One adapter per model family. A module in this folder adds a family by subclassing `Family`."""

import importlib
import pkgutil
from pathlib import Path

from transformers import AutoConfig, AutoProcessor

from mvstride.errors import UserError
from mvstride.models.families.base import Family
from mvstride.models.inference_config import InferenceConfig

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def load_family(folder: Path, inference_config: InferenceConfig) -> Family:
    """The adapter for the architecture in `folder`, with its processor set to the given budgets."""
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if config.model_type not in Family.by_model_type:
            known = ", ".join(sorted(Family.by_model_type))
            raise UserError(f"model: {folder} is a {config.model_type} model; mvstride supports {known}")
        if quantized := getattr(config, "quantization_config", None):
            method = quantized.get("quant_method", "an unnamed method")
            raise UserError(f"model: {folder} is quantized with {method}; give its unquantized weights")
        processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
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
    return Family.by_model_type[config.model_type](config, processor, inference_config)
