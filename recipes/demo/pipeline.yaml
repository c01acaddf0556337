# The demo: rooms, questions and a tiny Qwen3-VL, all made here, then the three stages. No GPU, no download.
output_dir: runs/demo
model: ${tiny}
processes: 1

stages:
  sft:
    recipe: recipes/demo/stage1.yaml
    data:
      # From easy to hard. The model learns left and right only if it starts on nothing but plain turns.
      - &source {name: turns, path: "${generated}/stage1.jsonl", filter: {level: 2, view_set: turn}, fraction: 3, order_by: 1}
      - {<<: *source, name: level1, filter: {level: 1}, fraction: 1.5, order_by: 2}
      - {<<: *source, name: level2, filter: {level: 2, view_set: look}, fraction: 2.5, order_by: 2}
      - {<<: *source, name: level3, filter: {task: swing}, fraction: 0.3, order_by: 2}
  cold_start:
    recipe: recipes/demo/stage2.yaml
    data:
      - &chains {name: chains, path: "${generated}/stage2.jsonl", filter: {task: swing}, fraction: 3.3, order_by: 1}
      - {<<: *chains, name: last_chains, fraction: 1, order_by: 2}
      # The new words are left to GRPO. These few chains make the model unsure of them, so that it explores.
      - {<<: *chains, name: new_words, filter: {task: swing_new_words}, fraction: 1, max_count: 40, order_by: 2}
      # Not in the paper: without this replay, so small a model forgets Stage 1 within a few steps.
      - &replay {name: replay2, path: "${generated}/stage1.jsonl", filter: {level: 2}, system_prompt: "", fraction: 0.35}
      - {<<: *replay, name: replay1, filter: {level: 1}, fraction: 0.3}
      - {<<: *replay, name: last_replay1, filter: {level: 1}, fraction: 0.3, order_by: 2}
  grpo:
    recipe: recipes/demo/stage3.yaml
    data:
      - {name: new_words, path: "${generated}/stage3.jsonl", filter: {task: swing_new_words}, fraction: 3}
      - {name: known_words, path: "${generated}/stage3.jsonl", filter: {task: swing}, fraction: 0.5}

evaluate:
  benchmarks:
    - records=${generated}/test.jsonl
  views: [all, other]  # other: the same questions with another room's images, as a control
  after: [sft, cold_start, grpo]  # the starting model has random weights
  limit: 2000
  max_new_tokens: 96

inputs:
  rooms: &rooms
    make: rooms
    count: 1100
    seed: 2  # the settings were chosen on rooms of other seeds
    width: 48
    height: 48
    views: 8
    view_sets: [turn, look, look]
    field_of_view: 75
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
    config:
      whole_phrases: [" left and up", " left and down", " right and up", " right and down"]  # the options
      position_scale: 1.5
      vision_config: {patch_size: 8}
      text_config: {num_attention_heads: 8, num_key_value_heads: 8, rope_parameters: {rope_theta: 10000.0}}

  # Stand-ins for what recipes/ablations/ would download, made only when an ablation needs them. They show
  # that the ablations run, and say nothing about real scans, open datasets or pretrained models.
  other_rooms: {<<: *rooms, count: 400, seed: 1, field_of_view: 84, draft: true}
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
