"""A whole experiment of the user's own files, small enough to run in seconds."""

import json
import shutil
from pathlib import Path

import yaml

from mvstride.pipeline.experiment import write_experiment
from mvstride.provenance.engine import PACKAGE, engine_sources
from mvstride.records.cache_folder import code_version
from tests.pipeline.support import mvstride
from tests.support import write_images
from tests.training.support import row, write_lines

RUN, STORE = Path("runs/pipeline"), Path("runs/store")
RECIPE = {"precision": "fp32", "max_image_tokens": 24, "global_batch_size": 2, "max_steps": 1}
RECIPE |= {"dataloader_num_workers": 0, "learning_rate": 0.001, "freeze": [], "row_tokens": 400}
PIPELINE = {
    "model": "model",
    "processes": 1,
    "stages": {stage: {"recipe": f"recipes/{stage}.yaml"} for stage in ("sft", "cold_start", "grpo")},
    "evaluate": {"benchmarks": ["records=bench/rows.jsonl"], "after": ["base", "grpo"], "max_new_tokens": 2},
}
REWARD = """
from helper import bonus

def reward(completion_ids, **columns):
    from scoring.late import more
    return [sum(ids) % 5 + bonus() + more() for ids in completion_ids]
"""


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text if isinstance(text, str) else yaml.safe_dump(text))


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new, 1))


def write_questions(folder, seed):
    names = [path.name for path in write_images(Path(folder), 2, seed)]
    rows = [row(i, f"is {seed} {i} left\nA. left\nB. right", "A. left", [names[i % 2]]) for i in range(4)]
    write_lines(Path(folder, "rows.jsonl"), rows)


def write_files(model):
    """In the working directory."""
    write_experiment(Path("shipped"))
    Path("shipped/train").rename("train")
    shutil.rmtree("shipped")
    shutil.copytree(model, "model")
    for seed, name in enumerate(["sft", "validation", "cold_start", "grpo", "bench"]):
        write_questions(name, seed)
    write("cold_start/mixture.yaml", {"sources": [{"path": "rows.jsonl", "count": 3}]})
    write("recipes/common.yaml", RECIPE)
    common = {"extends": "common.yaml"}
    write("recipes/sft.yaml", common | {"data": "sft/rows.jsonl", "eval_data": "validation/rows.jsonl"})
    write("recipes/cold_start.yaml", common | {"data": "cold_start/mixture.yaml"})
    sampling = {"num_generations": 2, "max_completion_length": 4}
    write(
        "recipes/grpo.yaml", common | sampling | {"data": "grpo/rows.jsonl", "rewards": ["rewards/varied.py"]}
    )
    write("rewards/varied.py", REWARD)
    write("rewards/helper.py", "def bonus(): return 0\n")
    write("scoring/__init__.py", "")
    write("scoring/late.py", "from .deep import more\n")
    write("scoring/deep.py", "def more(): return 0\n")
    write("pipeline.yaml", PIPELINE)


def run(*arguments):
    return mvstride("run", "pipeline.yaml", *arguments)


def record(folder):
    return json.loads(Path(folder, "run.json").read_text())


def change_engine(monkeypatch, name, request):
    """As if a later release had added a line to this file of mvstride."""
    sources = engine_sources()
    monkeypatch.setitem(sources, PACKAGE / name, sources[PACKAGE / name] + b"\nLATER = 1\n")
    code_version.cache_clear()
    request.addfinalizer(code_version.cache_clear)
