# The cold start alone on pretrained SmolVLM-256M, with LoRA. On a CPU an image costs seconds, so there are few.
model: HuggingFaceTB/SmolVLM-256M-Instruct
processes: 1

stages:
  cold_start:
    recipe: recipes/lora/stage2.yaml
    data: ${stage2}/stage2.jsonl
    seed: ${seed}
    precision: bf16
    max_image_tokens: 64
    learning_rate: 1.5e-3
    global_batch_size: 4
    group_size: 1
    max_steps: 60
    dataloader_num_workers: 0

evaluate:
  benchmarks:
    - records=${held_out}/test.jsonl
  views: [all, other]
  max_new_tokens: 240
  precision: bf16

inputs:
  seed: 0
  held_out_seed: 5
  rooms: &rooms
    {make: rooms, count: 30, seed: 40, width: 256, height: 256, view_sets: ["look:3"], field_of_view: 90, maps: false}
  held_out_rooms: {<<: *rooms, count: 16, seed: "${held_out_seed}"}
  stage2: &questions
    make: questions
    scenes: ${rooms}
    settings: benchmarks/study/presets/pipelines/questions.yaml
    changes:
      types: [turn_direction]
      per_scene: {level3: 6}
      splits: {test: 0, stage1: 0, stage2: 1, stage3: 0}
      balance: {candidates: 16}
      chains: {reasoning: [compact]}
  held_out:
    <<: *questions
    scenes: ${held_out_rooms}
    changes: {types: [turn_direction], per_scene: {level3: 6}, splits: {test: 1}, balance: {candidates: 16, view: 10}}
