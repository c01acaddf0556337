# Stage 1 alone. Like the paper's mix, it has records that share images and records that share none.
extends: cpu.yaml
skip: [cold_start, grpo]

stages:
  sft:
    data:
      - {name: shared, path: "${dense}/stage1.jsonl"}
      - {name: unshared, path: "${generated}/stage1.jsonl", filter: {level: 1}}
    learning_rate: 4.0e-3
    global_batch_size: 48
    max_steps: 440
    save_steps: 110  # the checkpoints give accuracy over time
    save_total_limit: 100

evaluate:
  views: [all, other]
  after: [sft]
  max_new_tokens: 16

inputs:
  dense_rooms:
    {make: rooms, count: 14, views: 44, seed: 5, width: 64, height: 64, field_of_view: 75, draft: true, maps: false}
  dense:
    make: questions
    scenes: ${dense_rooms}
    changes:
      types: [tilt_change]
      per_scene: {level2: 900}
      view_pairs: 900
      wordings: 1
      splits: {test: 0, stage1: 1, stage2: 0, stage3: 0}
  held_out:
    changes: {types: [camera_tilt, tilt_change]}
  tiny:
    config: {scale: 0.12, text_config: {num_hidden_layers: 2}}
