import json
import pickle

import pytest

from mvstride.errors import UserError
from mvstride.models.inference_config import REASONING_PROMPT
from mvstride.settings import parse_overrides
from mvstride.training.engines.zero_config import zero_config
from mvstride.training.recipe import GrpoRecipe, SupervisedRecipe, load_recipe, read_recipe
from tests.training.support import ROOT, recipe

STAGE1 = ROOT / "recipes/stage1.yaml"


def test_the_shipped_recipes_have_the_papers_settings_and_chain():
    one, two, three = (load_recipe(ROOT / f"recipes/stage{number}.yaml") for number in (1, 2, 3))
    table = [(r.learning_rate, r.warmup_ratio, r.global_batch_size) for r in (one, two, three)]
    assert table == [(1e-5, 0.1, 256), (1e-6, 0.1, 256), (1e-6, 0.01, 64)]
    assert all(r.freeze == ["vision"] and r.num_train_epochs == 1 for r in (one, two, three))
    assert (three.num_generations, three.loss_type, three.beta) == (8, "grpo", 0.04)
    assert (one.system_prompt, two.system_prompt, three.system_prompt) == (
        "",
        REASONING_PROMPT,
        REASONING_PROMPT,
    )
    assert (two.model, three.model) == (f"{one.output_dir}/final", f"{two.output_dir}/final")


@pytest.mark.parametrize("path", sorted(ROOT.glob("recipes/**/stage[123]*.yaml")), ids=lambda path: path.name)
def test_every_shipped_recipe_is_valid(path):
    assert all((ROOT / file).is_file() for file in load_recipe(path).code_files())


def test_every_key_is_documented():
    pages = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("recipes", "rl"))
    keys = SupervisedRecipe.model_fields | GrpoRecipe.model_fields
    assert [key for key in keys if f"`{key}`" not in pages] == []


def test_a_stage_has_only_its_own_keys(tmp_path):
    assert "beta" not in load_recipe(STAGE1).model_dump()
    with pytest.raises(UserError, match="beta is a key of grpo, and does nothing in sft"):
        load_recipe(STAGE1, beta=0.04)
    (path := tmp_path / "rl.yaml").write_text(f"extends: {ROOT}/recipes/stage3.yaml\nmax_text_tokens: 9")
    with pytest.raises(UserError, match="max_text_tokens is a key of sft and cold_start"):
        load_recipe(path)
    assert load_recipe(path, max_text_tokens=None) == load_recipe(ROOT / "recipes/stage3.yaml")


def test_overrides_in_python_take_paths_and_dots(tmp_path):
    loaded = load_recipe(str(STAGE1), {"lora.r": 4}, output_dir=tmp_path, lora={"lora_alpha": 8})
    assert (loaded.lora.r, loaded.lora.lora_alpha, loaded.output_dir) == (4, 8, str(tmp_path))
    assert pickle.loads(pickle.dumps(loaded)) == loaded


def test_overrides_on_the_command_line():
    arguments = "--learning-rate 3e-4 --lora.r=4 --freeze vision,projector --deepspeed null --output_dir 007"
    loaded = load_recipe(STAGE1, parse_overrides([*arguments.split(), "--system_prompt", "[Note] a: b # c"]))
    assert (loaded.learning_rate, loaded.lora.r, loaded.freeze) == (3e-4, 4, ["vision", "projector"])
    assert (loaded.deepspeed, loaded.output_dir, loaded.system_prompt) == (None, "007", "[Note] a: b # c")
    assert load_recipe(STAGE1, parse_overrides(["--freeze", "[]"])).freeze == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_as_windows_saves_it_reads_like_a_clean_one(tmp_path, encoding):
    text = STAGE1.read_text().replace("1.0e-5", "1e-5").replace("\n", "\r\n\r\n")
    (tmp_path / "ma recette é.yaml").write_bytes(text.encode(encoding))
    assert load_recipe(tmp_path / "ma recette é.yaml") == load_recipe(STAGE1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learnig_rate: 1", "unknown key 'learnig_rate'; did you mean 'learning_rate'"),
        ("lora: {alpha: 4}", "did you mean 'lora_alpha'"),
        ("seed: 1\nseed: 2", "'seed' is set twice"),
        ("global_batch_size: 0", "global_batch_size: Input should be greater than 0"),
        ("learning_rate: .nan", "learning_rate: Input should be a finite number"),
        ("freeze: [vision, projector, language]", "nothing would be trained"),
        ("vision_learning_rate: 1e-6", "freeze lists vision"),
        ("stage: rl", "'rl' is not one of sft, cold_start, grpo"),
        ("objective: mine.py\ngeneration: {}", "set only one"),
        ("stage: grpo", "a recipe for train/grpo.py, not for train/sft.py"),
        ("\tseed: 1", "not valid YAML"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, line, message):
    (tmp_path / "recipe.yaml").write_text(f"extends: {STAGE1}\n{line}\n")
    with pytest.raises(UserError, match=message):
        read_recipe(tmp_path / "recipe.yaml", {}, "sft")


def test_a_deepspeed_file_written_for_transformers_works_but_may_not_overrule_the_recipe(tmp_path):
    path = tmp_path / "zero.json"
    values = {
        "zero_optimization": {"stage": 3, "reduce_bucket_size": "auto"},
        "fp16": {"enabled": "auto"},
        "optimizer": {"type": "AdamW", "params": {"lr": "auto"}},
        "gradient_accumulation_steps": "auto",
    }
    path.write_text(json.dumps(values))
    config = zero_config(recipe("m", "d", "o", deepspeed=str(path)))
    assert config["zero_optimization"]["stage"] == 3
    assert "auto" not in json.dumps(config)
    assert "optimizer" not in config
    path.write_text(json.dumps(values | {"optimizer": {"type": "AdamW", "params": {"lr": 0.1}}}))
    with pytest.raises(UserError, match="remove 'optimizer'"):
        zero_config(recipe("m", "d", "o", deepspeed=str(path)))
