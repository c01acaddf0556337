# The paper's experiment: three stages, each starting from the one before, with evaluation after each.
#
#   mvstride run recipes/pipeline.yaml [--slurm] [--skip STAGE ...] [--key value ...]
#
# Paths count from the working directory. docs/experiments.md describes every key.
output_dir: runs  # this run is runs/pipeline; all runs here share runs/store

model: null  # by default, the one in the first stage's recipe

# Any key of a recipe can stand beside `recipe`, and overrides it.
stages:
  sft:
    recipe: recipes/stage1.yaml
  cold_start:
    recipe: recipes/stage2.yaml
  grpo:
    recipe: recipes/stage3.yaml

all_stages: {}  # recipe keys for every stage, such as {report_to: wandb}

seeds: []  # such as [0, 1, 2]: train once with each, and report the mean and spread

# As in the paper, GRPO gets only the questions that the Stage 1 model answers right 1 to 9 times out of 10.
# `filter: null` keeps them all.
filter:
  judge: sft
  samples: 10

evaluate:
  benchmarks:
    - mmsi
    - cvbench
    - viewspatial
    - 3dsrbench
    - records=${generated}/test.jsonl

# Open-source data and benchmarks both draw on ScanNet and COCO. A training record that shows a benchmark's
# room or picture is left out; `on_leak: refuse` stops the run instead.
on_leak: drop

# Values that `${name}` stands for, here and in recipes/ablations/.
inputs:
  generated: data/generated
  # To write the questions as a part of the run, use this instead:
  # generated: {make: questions, scenes: [scenes], settings: data/generator.yaml, out: data/generated}

  # For the ablations only
  open_source: data/open_source.yaml
  synthetic: data/ablations/synthetic.yaml
  real: data/ablations/real.yaml
  equal_count: 100000  # at most the records of the smaller of the two
  smaller_model: Qwen/Qwen3-VL-2B-Instruct
  other_family_model: XiaomiMiMo/MiMo-VL-7B-SFT
