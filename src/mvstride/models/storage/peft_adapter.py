"""A PEFT adapter that was made elsewhere, laid out as a LoRA result of ours that has no merged weights.

That view lies in the cache, and holds links and the adapter's own settings.
"""

import json
from pathlib import Path
from typing import Any

from mvstride import private_apis
from mvstride.errors import UserError
from mvstride.files import staged
from mvstride.models.storage.adapter import ADAPTER, ADAPTER_CONFIG, ADAPTER_WEIGHTS, BASE, BASE_RECORD
from mvstride.models.storage.settings_files import PROCESSOR, SETTINGS, TEMPLATE, TOKENIZER, matching
from mvstride.provenance import digest
from mvstride.records.cache_folder import cache_folder, code_version, files_digest, locked

PREFIX = "base_model.model."


def read_settings(adapter: Path) -> dict[str, Any]:
    path = adapter / ADAPTER_CONFIG
    try:
        settings = json.loads(path.read_bytes())
        kind = settings["peft_type"]
    except (ValueError, LookupError, TypeError):
        raise UserError(f"model: {path} is damaged, or is not a PEFT configuration") from None
    if kind != "LORA":
        raise UserError(f"model: {adapter} is a {kind} adapter; only LoRA is supported, so merge it first")
    return settings


def _shown_files(adapter: Path, base: Path) -> dict[str, Path]:
    """The base's settings, but for those that were saved with the adapter."""
    files = {path.name: path for path in matching(base, (*SETTINGS, "mvstride.yaml"))}
    replaced = matching(base, TEMPLATE) if matching(adapter, TEMPLATE) else []
    if own_tokenizer := any(matching(adapter, ("tokenizer.json", "vocab.json", "*.model"))):
        replaced += matching(base, TOKENIZER)
    whole = base / "processor_config.json"  # its section on images would override the adapter's file
    if (adapter / "preprocessor_config.json").exists() and whole.exists():
        replaced += [whole] * ("image_processor" in json.loads(whole.read_bytes()))
    own = matching(adapter, (*TEMPLATE, *PROCESSOR, *TOKENIZER * own_tokenizer))
    return {name: path for name, path in files.items() if path not in replaced} | {p.name: p for p in own}


def _write_adapter(adapter: Path, base: Path, target: Path) -> None:
    """With today's names of the layers. peft would skip a weight under an older name, and only warn."""
    import torch
    from safetensors.torch import load_file, save_file
    from transformers import AutoConfig, AutoModelForImageTextToText

    try:
        config = AutoConfig.from_pretrained(base, trust_remote_code=False)
        with torch.device("meta"):
            model = AutoModelForImageTextToText.from_config(config)
    except (ValueError, OSError) as error:
        raise UserError(f"model: cannot read {base}, the base of {adapter}: {str(error)[:300]}") from None
    modules, renamed = dict(model.named_modules()), private_apis.todays_names(model)

    def layer_of(name: str) -> str:
        for mark in (".base_layer.", ".lora_", ".token_adapter."):
            name = f"{name.partition(mark)[0]}." if mark in name else name
        return name.rpartition(".")[0]

    weights, targets = {}, set()
    for key, weight in load_file(adapter / ADAPTER_WEIGHTS).items():
        name = key.removeprefix(PREFIX)
        name = name if layer_of(name) in modules else renamed(name)
        if layer_of(name) not in modules:
            raise UserError(f"model: {adapter} adapts {layer_of(name)}, which its base, {base}, lacks")
        weights[PREFIX + name] = weight
        targets |= {layer_of(name)} if ".lora_" in name else set()
    settings = read_settings(adapter)
    if not settings.get("target_parameters"):
        settings["target_modules"] = sorted(targets)
        settings |= dict.fromkeys(("exclude_modules", "layers_to_transform", "layers_pattern"))
    for key in ("rank_pattern", "alpha_pattern"):
        patterns = settings.get(key) or {}
        settings[key] = {renamed(n) if renamed(n) in targets else n: value for n, value in patterns.items()}
    settings["task_type"] = None  # peft's wrappers for tasks expect a text-only model
    target.mkdir()
    save_file(weights, target / ADAPTER_WEIGHTS, {"format": "pt"})
    (target / ADAPTER_CONFIG).write_text(json.dumps(settings, indent=1, sort_keys=True))


def view(adapter: Path, base: Path) -> Path:
    if not (adapter / ADAPTER_WEIGHTS).is_file():
        raise UserError(f"model: {adapter} has no {ADAPTER_WEIGHTS}; pickled weights are never loaded")
    files = {name: path.absolute() for name, path in _shown_files(adapter, base).items()}
    if (record := adapter / Path(BASE_RECORD).name).is_file():  # one of ours, copied out of its result
        files[BASE_RECORD] = record.absolute()
    content = files_digest([adapter / ADAPTER_CONFIG, adapter / ADAPTER_WEIGHTS])
    key = digest([content, files, base.resolve(), code_version(__name__)])
    folder = cache_folder("adapters") / f"{adapter.resolve().name}-{key}"
    with locked(folder):
        if not folder.exists():
            with staged(folder) as partial:
                partial.mkdir()
                _write_adapter(adapter, base, partial / ADAPTER)
                for name, path in files.items():
                    (partial / name).symlink_to(path)
                (partial / BASE).symlink_to(base.resolve())
    return folder
