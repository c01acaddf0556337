# The three stages on a tiny Qwen3-VL from scratch. An ordinary pipeline file, over which a preset lays each
# of its variants.
model: ${tiny}
processes: 1

all_stages:
  seed: ${seed}
  freeze: []
  precision: fp32
  deepspeed: null
  optim: muon
  learning_rate: 3.0e-3
  lr_scheduler_type: linear
  adam_beta2: 0.95
  warmup_ratio: 0.01
  group_size: 1
  row_tokens: 32768
  gradient_checkpointing: false
  attn_implementation: sdpa  # nothing is compiled; on a GPU, decode steps are still CUDA graphs
  self_check: false
  dataloader_num_workers: 0
  logging_steps: 10

stages:
  sft:
    recipe: recipes/stage1.yaml
    data:
      # The model learns left from right only if it starts on little but plain turns.
      - &source {name: plain_turns, path: "${stage1}/stage1.jsonl", filter: {task: camera_turn, view_set: turn}, order_by: 1}
      - {<<: *source, name: a_few_of_all, filter: {}, fraction: 0.02}
      - {<<: *source, name: turns, filter: {task: camera_turn, view_set: [turn, look]}, fraction: 0.6, order_by: 2}
      - {<<: *source, name: tilts, filter: {task: tilt_change, view_set: look}, order_by: 2}
      - {<<: *source, name: steps, filter: {task: [forward_shift, sideways_shift], view_set: step}, order_by: 2}
      - {<<: *source, name: all_of_level_2, filter: {level: 2}, fraction: 0.05, order_by: 2}
      - {<<: *source, name: levels_1_and_3, filter: {level: [1, 3]}, order_by: 2}
    global_batch_size: ${batch}
  cold_start:
    recipe: recipes/stage2.yaml
    data:
      # Whether "from image 2 to image 1" reverses a motion is learned only once the motion itself is read.
      - &chains {name: first_to_second, path: "${stage2}/stage2.jsonl", filter: {task: [move_direction, turn_direction]}, order_by: 3}
      - {<<: *chains, name: a_few_chains, filter: {}, fraction: 0.03}
      - {<<: *chains, name: chains, filter: {}, fraction: 0.7, order_by: 4}
      - {<<: *chains, name: rare_chains, filter: {task: [camera_object, total_count]}, order_by: 4}
      # Not in the paper: without this replay, so small a model forgets Stage 1.
      - {name: replay, path: "${stage1}/stage1.jsonl", system_prompt: "", exclude: {level: 3}, fraction: 0.08}
    freeze: [vision]
    global_batch_size: ${cold_start_batch}
  grpo:
    recipe: recipes/stage3.yaml
    data: ${stage3}/stage3.jsonl
    freeze: [vision, projector]
    optim: adamw_torch
    learning_rate: 1.0e-4
    warmup_ratio: 0.1
    global_batch_size: ${grpo_batch}
    max_completion_length: ${reply_tokens}
    max_steps: ${grpo_steps}
    cache_gib: 2

evaluate:
  benchmarks:
    - records=${held_out}/test.jsonl
  views: [all, other]
  max_new_tokens: ${reply_tokens}
  precision: fp32

inputs:
  seed: 0
  held_out_seed: 5  # 1 gives the validation rooms
  batch: 24
  cold_start_batch: 16
  grpo_batch: 12
  grpo_steps: 150
  group_steps: 120
  reply_tokens: 256
  stage1_count: 2400
  stage2_count: 900
  stage3_count: 50
  held_out_count: 150

  stage1_rooms: &rooms
    make: rooms
    count: ${stage1_count}
    seed: 11
    width: 48
    height: 48
    view_sets: ["look:4", "turn:4", "step:4"]
    field_of_view: 90
    palette: category  # at this size, colour is all that tells objects apart
    draft: true
    maps: false
  stage2_rooms: {<<: *rooms, count: "${stage2_count}", seed: 20}
  stage3_rooms: {<<: *rooms, count: "${stage3_count}", seed: 30}
  held_out_rooms: {<<: *rooms, count: "${held_out_count}", seed: "${held_out_seed}"}

  stage1: &questions
    make: questions
    scenes: ${stage1_rooms}
    settings: benchmarks/study/presets/pipelines/questions.yaml
    changes:
      splits: &only_stage1 {test: 0, stage1: 1, stage2: 0, stage3: 0}
      per_scene: {camera_tilt: 2, object_bearing: 2, camera_turn: 16, tilt_change: 3, forward_shift: 12, sideways_shift: 6, level3: 6}
  stage1_level3: {<<: *questions, changes: {splits: *only_stage1, per_scene: &level3 {level1: 0, level2: 0, level3: 72}}}
  stage2:
    <<: *questions
    scenes: ${stage2_rooms}
    changes: {splits: {test: 0, stage1: 0, stage2: 1, stage3: 0}, per_scene: *level3}
  stage3:
    <<: *questions
    scenes: ${stage3_rooms}
    changes: {splits: {test: 0, stage1: 0, stage2: 0, stage3: 1}, per_scene: *level3}
  held_out:
    <<: *questions
    scenes: ${held_out_rooms}
    changes: {splits: {test: 1}, per_scene: {level1: 2, level2: 4, level3: 12}, balance: {candidates: 16, view: 10}}
  dense:  # with the sub-questions of chains from landmarks, as by default, so that many records share each image
    <<: *questions
    scenes: ${stage2_rooms}
    changes:
      splits: *only_stage1
      per_scene: {level1: 4, level2: 16, level3: 12}
      sub_questions: 1
      chains: {reasoning: [compact]}
  words:  # only for the tokenizer, which gets every kind of chain
    <<: *questions
    scenes: ${stage3_rooms}
    changes:
      splits: {test: 0, stage1: 1, stage2: 1, stage3: 0}
      per_scene: {level1: 6, level2: 12, level3: 72}
      chains: {reasoning: [motion, compact, summary], check_options: true}

  tiny:
    make: tiny_model
    seed: ${seed}
    texts: ["${words}/stage1.jsonl", "${words}/stage2.jsonl"]
    vocabulary: 768
    config:
      position_scale: 1.5
      text_config: {num_hidden_layers: 3, num_key_value_heads: 4}
      vision_config: {patch_size: 8}
      # One token each: the options, which are then easier to copy, and fixed words, which then cost less time.
      whole_phrases: [
        " left and up", " left and down", " right and up", " right and down", " left by about 20°", " left by about 40°",
        " right by about 20°", " right by about 40°", " front-left", " front-right", " back-left", " back-right",
        " forward-left", " forward-right", " backward-left", " backward-right",
        "\nA.", "\nB.", "\nC.", "\nD.", " A.", " B.", " C.", " D.", "A.", "B.", "C.", "D.", ": no.", ": yes. So",
        "How far is the camera tilted up or down?", "At what angle to the left or right is the",
        "How far did the camera turn left or right?", "How far did the camera tilt up or down?",
        "How far did the camera move forward or backward?", "How far did the camera move left or right?",
        "Which way did the camera turn?", "Which way did the camera turn and tilt?",
        "Which way did the camera move, relative to its first heading?", "How is camera 1 turned relative to camera 2?",
        "How is camera 2 turned relative to camera 1?", "Where is camera 1 relative to camera 2?",
        "Where is camera 2 relative to camera 1?", "Where is the", " in image 1", " in image 2", " relative to camera 1?",
        " relative to camera 2?", "How many different", " do the images show in all?",
        "The camera turned ", "The camera tilted ", "The camera moved ", "The camera is tilted ", "° to the", " m to the",
        "Each view: Image 1:", ". Image 2:", "Across views:", " In the frame of camera 1.", " In the frame of camera 2.",
        " By the overlap, from image 1 to image 2 the camera", " By the overlap, from image 2 to image 1 the camera",
        "°, so from image 1 to image 2 the camera", "°, so from image 2 to image 1 the camera",
        " at the same distances, so from image 1 to image 2 the camera stays and",
        " at the same distances, so from image 2 to image 1 the camera stays and",
        " From image 1 to image 2, the camera", " In (right, ahead) of camera 1,", "In image 1, the", " In image 2, the",
        " turns ", " tilts ", " moves ", " stays in place.", " m, faces ", " is fixed: ", "; the camera is tilted ",
        " From camera 1, the", " From camera 2, the", " is at (", " lies along ", "°. Back from the", " sin ", " cos ",
        " From camera 1 to camera 2 is (", " From camera 2 to camera 1 is (", "), at atan2(", ") = ",
        ".\nConclusion:", " The nearest is", " The view swings", "° from front is", "° from forward is", ".\nOptions:"]
