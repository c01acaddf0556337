# Stage 1 alone, on five types of Levels I and II. The probes learn from the same records.
extends: cpu.yaml
skip: [cold_start, grpo]

stages:
  sft:
    learning_rate: 4.0e-3
    global_batch_size: 64
    max_steps: 512

evaluate:
  views: [all, other]
  after: [sft]
  max_new_tokens: 24

inputs:
  rooms: {count: 85, views: 14, seed: 4}
  generated:
    changes:
      types: &types [camera_tilt, object_bearing, object_count, tilt_change, camera_turn]
      per_scene: {level1: 214, level2: 240}
      splits: {stage1: 1, stage2: 0, stage3: 0}
      filters: &filters {max_turn: 150}
  held_out:
    changes:
      types: *types
      per_scene: {level1: 3, level2: 4}
      filters: *filters
  words:
    changes: {types: [camera_tilt, object_bearing, object_count, tilt_change, camera_turn, turn_direction]}
  tiny:
    config: {scale: 0.12, text_config: {num_hidden_layers: 2}}
