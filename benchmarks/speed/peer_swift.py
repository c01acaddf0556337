"""ms-swift's trainers, with which the paper's authors train. It runs in an environment of its own."""

import json
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

from swift.pipelines.train import SwiftRLHF, SwiftSft
from swift.rewards import ORM, orms
from swift.template.templates.qwen import Qwen3_5Template, Qwen3VLTemplate

from benchmarks.speed.peer_training import FLASH, seconds_a_step, trainer_arguments, training_rows
from benchmarks.speed.reward import reward
from benchmarks.speed.timing import finish
from benchmarks.speed.workloads import ROLLOUTS


class Reward(ORM):
    def __call__(self, completions: list[str], response_token_ids: list[Any], **_: Any) -> list[float]:
        return reward([turns[-1] if isinstance(turns[-1], list) else turns for turns in response_token_ids])


def train(settings: dict[str, Any]) -> float:
    grpo, data = settings["stage"] == "grpo", Path(settings["output_dir"]) / "data.jsonl"
    rows = [{"messages": row["messages"], "images": row["images"]} for row in training_rows(settings)]
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    # Its template has the token numbers of Qwen's own tokenizer.
    config = json.loads((Path(settings["model"]) / "config.json").read_text())
    Qwen3VLTemplate.image_token_id = Qwen3_5Template.image_token_id = config["image_token_id"]
    arguments = trainer_arguments(settings) | {
        "model": settings["model"],
        "model_type": config["model_type"],
        "template": config["model_type"],
        "check_model": False,  # it would ask a hub
        "torch_dtype": {"bf16": "bfloat16", "fp32": "float32"}[settings["precision"]],
        "fp16": False,
        "dataset": data,
        "dataset_shuffle": False,
        "train_dataloader_shuffle": False,
        "max_length": 32768,
        "tuner_type": "full",
        "freeze_vit": True,
        "freeze_aligner": False,
        "gradient_checkpointing": False,
        "vit_gradient_checkpointing": False,
        "attn_impl": "flash_attention_2" if FLASH else "sdpa",
        "padding_free": FLASH,
        "report_to": "none",
    }
    if grpo:
        orms["benchmark"] = Reward
        arguments |= {"rlhf_type": "grpo", "reward_funcs": "benchmark", "num_generations": ROLLOUTS}
        arguments |= {key: settings[key] for key in ("max_completion_length", "beta")}
        arguments |= {"temperature": 1.0, "top_p": 1.0, "top_k": 0}
    else:
        arguments["use_logits_to_keep"] = True

    class Timing(SwiftRLHF if grpo else SwiftSft):
        def train(self, trainer: Any) -> float:
            if grpo:  # a random model would draw them, and they would be taken for pictures
                trainer.model.generation_config.suppress_tokens = [config["image_token_id"]]
            return seconds_a_step(trainer, settings)

    return Timing([word for key, value in arguments.items() for word in (f"--{key}", str(value))]).main()


if __name__ == "__main__":
    seconds = train(json.loads(sys.argv[1]))
    finish(seconds=seconds, versions={name: version(name) for name in ("ms-swift", "transformers", "trl")})
