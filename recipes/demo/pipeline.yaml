# The demo: rooms, questions and a tiny Qwen3-VL, all made here, then the three stages. No GPU, no download.
output_dir: runs/demo
model: ${tiny}
processes: 1

stages:
  sft:
    recipe: recipes/demo/stage1.yaml
    data: ${generated}/stage1.jsonl
  cold_start:
    recipe: recipes/demo/stage2.yaml
    data:
      - ${generated}/stage2.jsonl
      # Not in the paper: without this replay, so small a model forgets Stage 1 within a few steps.
      - {name: replay, path: "${generated}/stage1.jsonl", system_prompt: "", fraction: 0.25}
  grpo:
    recipe: recipes/demo/stage3.yaml
    data: ${generated}/stage3.jsonl

evaluate:
  benchmarks:
    - records=${generated}/test.jsonl
  views: [all, other]  # other: the same questions with another room's images, as a control
  after: [sft, cold_start, grpo]  # the starting model has random weights
  limit: 900
  max_new_tokens: 160

inputs:
  rooms: &rooms
    make: rooms
    count: 1200
    width: 96
    height: 96
    views: 8
    field_of_view: 75
    draft: true
    maps: false
  generated: &questions
    make: questions
    scenes: ${rooms}
    settings: recipes/demo/generator.yaml
  tiny: &tiny
    make: tiny_model
    texts:  # the tokenizer is learned from these
      - ${generated}/stage1.jsonl
      - ${generated}/stage2.jsonl
    vocabulary: 1024
    config: {scale: 0.12, text_config: {num_key_value_heads: 4}}

  # Stand-ins for what recipes/ablations/ would download, made only when an ablation needs them. They show
  # that the ablations run, and say nothing about real scans, open datasets or pretrained models.
  other_rooms: {<<: *rooms, count: 400, seed: 1, field_of_view: 84, draft: false}
  other_questions: {<<: *questions, scenes: "${other_rooms}"}
  single_image_questions:
    <<: *questions
    scenes: ${other_rooms}
    changes: {types: [object_count, object_distance, object_box], per_scene: {level1: 12}}
  open_source: ${single_image_questions}/stage1.jsonl
  synthetic: ${generated}/stage1.jsonl
  real: ${other_questions}/stage1.jsonl
  equal_count: 3000
  smaller_model: {<<: *tiny, config: {text_config: {num_hidden_layers: 1}}}
  other_family_model: {<<: *tiny, family: qwen2_5_vl, config: {}}
