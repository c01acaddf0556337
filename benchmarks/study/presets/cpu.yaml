# The three stages on a tiny Qwen3-VL from scratch. An ordinary pipeline file, over which plans.py lays
# each variant.
model: ${tiny}
processes: 1

all_stages:
  seed: ${seed}
  freeze: []
  adam_beta2: 0.95
  dataloader_num_workers: 0

stages:
  sft:
    recipe: recipes/stage1.yaml
    data: ${generated}/stage1.jsonl
    learning_rate: 1.3e-3
    warmup_ratio: 0.03
    global_batch_size: 16
    max_steps: 4000
    save_steps: 1000
  cold_start:
    recipe: recipes/stage2.yaml
    data:
      - ${generated}/stage2.jsonl
      # Not in the paper: without this replay, so small a model forgets Stage 1.
      - {name: replay, path: "${generated}/stage1.jsonl", system_prompt: "", fraction: 0.12}
    learning_rate: 1.5e-3
    warmup_ratio: 0.03
    global_batch_size: 12
    max_steps: 2000
    save_steps: 500
  grpo:
    recipe: recipes/stage3.yaml
    data: ${generated}/stage3.jsonl
    learning_rate: 1.0e-4
    global_batch_size: 8
    max_completion_length: 160
    max_steps: 80
    gradient_checkpointing: false

evaluate:
  benchmarks:
    - records=${held_out}/test.jsonl
  views: [all, one, none, other]
  max_new_tokens: 160

inputs:
  seed: 0
  held_out_seed: 2  # 1 gives the validation rooms
  side: 64
  draft: true

  rooms: &rooms
    make: rooms
    count: 900
    width: ${side}
    height: ${side}
    views: 16
    field_of_view: 75
    draft: ${draft}
    maps: false
  held_out_rooms: {<<: *rooms, count: 150, views: 8, seed: "${held_out_seed}"}
  word_rooms: {<<: *rooms, count: 50, views: 8, seed: 3}

  generated: &questions
    make: questions
    scenes: ${rooms}
    settings: benchmarks/study/presets/cpu-questions.yaml
  held_out:
    <<: *questions
    scenes: ${held_out_rooms}
    changes:
      per_scene: {level1: 3, level2: 3, level3: 4}
      splits: {test: 1}
      balance: {candidates: 16, view: 10}
  words:  # only for the tokenizer
    <<: *questions
    scenes: ${word_rooms}
    changes: {types: [camera_tilt, tilt_change, camera_turn, turn_direction]}

  tiny:
    make: tiny_model
    seed: ${seed}
    texts: ["${words}/stage1.jsonl", "${words}/stage2.jsonl"]
    config:
      scale: 0.08
      text_config: {num_hidden_layers: 3, num_key_value_heads: 4}
