# Stage 1 on pretrained SmolVLM-256M, with LoRA. An image costs seconds, so there are few, with many questions.
model: HuggingFaceTB/SmolVLM-256M-Instruct
processes: 1

all_stages:
  seed: ${seed}
  dataloader_num_workers: 0

stages:
  sft:
    recipe: recipes/lora/stage1.yaml
    data: ${generated}/stage1.jsonl
    max_image_tokens: 64
    learning_rate: 1.0e-3
    global_batch_size: 8
    group_size: 8

evaluate:
  benchmarks:
    - records=${held_out}/test.jsonl
  views: [all, none]
  max_new_tokens: 16

inputs:
  seed: 0
  held_out_seed: 2
  rooms: &rooms {make: rooms, count: 12, width: 256, height: 256, views: 3, field_of_view: 75, maps: false}
  held_out_rooms: {<<: *rooms, count: 10, seed: "${held_out_seed}"}
  generated: &questions
    make: questions
    scenes: ${rooms}
    settings: benchmarks/study/presets/cpu-questions.yaml
    changes:
      types: &types [camera_tilt, object_bearing, object_count, tilt_change, turn_direction]
      per_scene: {level1: 15, level2: 3, level3: 3}
      splits: {stage1: 1, stage2: 0, stage3: 0}
  held_out:
    <<: *questions
    scenes: ${held_out_rooms}
    changes:
      types: *types
      per_scene: {level1: 6, level2: 2, level3: 2}
      splits: {test: 1}
