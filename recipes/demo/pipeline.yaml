# The demo: rooms, questions and a tiny Qwen3-VL, all made here, then the three stages. No GPU, no download.
output_dir: runs/demo
model: ${tiny}
processes: 1

stages:
  sft:
    recipe: recipes/demo/stage1.yaml
    data:
      # From easy to hard. The model learns left and right only if it starts on little but plain turns.
      - &source {name: turns, path: "${generated}/stage1.jsonl", filter: {level: 2, view_set: turn}, fraction: 1.5, order_by: 1}
      - {<<: *source, name: a_few_of_all, filter: {}, fraction: 0.01}
      - {<<: *source, name: level1, filter: {level: 1}, fraction: 1, order_by: 2}
      - {<<: *source, name: level2, filter: {level: 2, view_set: look}, fraction: 1, order_by: 2}
      - {<<: *source, name: level3, filter: {level: 3}, fraction: 0.25, order_by: 2}
  cold_start:
    recipe: recipes/demo/stage2.yaml
    data:
      - {name: swing, path: "${generated}/stage2.jsonl", filter: {task: swing}, fraction: 3}
      - {name: aim_change, path: "${generated}/stage2.jsonl", filter: {task: aim_change}}
      # Not in the paper: without this replay, so small a model forgets Stage 1 within a few steps.
      - &replay {name: replay2, path: "${generated}/stage1.jsonl", filter: {level: 2}, system_prompt: "", fraction: 0.1}
      - {<<: *replay, name: replay1, filter: {level: 1}, fraction: 0.4}
  grpo:
    recipe: recipes/demo/stage3.yaml
    data: ${generated}/stage3.jsonl

evaluate:
  benchmarks:
    - records=${generated}/test.jsonl
  views: [all, other]  # other: the same questions with another room's images, as a control
  after: [sft, cold_start, grpo]  # the starting model has random weights
  limit: 4000
  max_new_tokens: 64

inputs:
  rooms: &rooms
    make: rooms
    count: 1600
    seed: 4  # the settings were chosen on rooms of other seeds
    width: 48
    height: 48
    views: 4
    view_sets: [turn, look, look]
    field_of_view: 90
    palette: category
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
    config:
      position_scale: 1.5
      vision_config: {patch_size: 8}
      text_config: {num_hidden_layers: 3, num_key_value_heads: 4}
      # One token each: the options, which are then easier to copy, and fixed words, which then cost less time.
      whole_phrases: [
        " left and up", " left and down", " right and up", " right and down",
        "\nA.", "\nB.", "\nC.", "\nD.", " A.", " B.", " C.", " D.", "A.", "B.", "C.", "D.", ": no.", ": yes. So",
        "How far is the camera tilted up or down?", "Did the camera turn left or right?", "Did the camera tilt up or down?",
        "Which way does the view swing from the", "How does the camera's aim change from the", " image to the other?",
        "Across views: The camera turns", " and tilts", ".\nConclusion: From image ", " that is", ".\nOptions:"]

  # Stand-ins for what recipes/ablations/ would download, made only when an ablation needs them. They show
  # that the ablations run, and say nothing about real scans, open datasets or pretrained models.
  other_rooms: {<<: *rooms, count: 400, seed: 1, field_of_view: 84}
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
