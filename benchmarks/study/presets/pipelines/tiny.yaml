# The three stages on a tiny Qwen3-VL from scratch. An ordinary pipeline file, over which a preset lays each
# of its variants.
model: ${tiny}
processes: 1

all_stages:
  seed: ${seed}
  freeze: []
  precision: fp32
  adam_beta2: 0.95
  warmup_ratio: 0.03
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
      - ${stage1_a}/stage1.jsonl
      - ${stage1_b}/stage1.jsonl
      - ${stage1_c}/stage1.jsonl
      - ${stage1_d}/stage1.jsonl
    learning_rate: 1.5e-3
    global_batch_size: ${batch}
    max_steps: ${sft_steps}
  cold_start:
    recipe: recipes/stage2.yaml
    data:
      - ${stage2}/stage2.jsonl
      # Not in the paper: without this replay, so small a model forgets Stage 1.
      - {name: replay, path: "${stage1_a}/stage1.jsonl", system_prompt: "", exclude: {level: 3}, fraction: 0.4}
    learning_rate: 1.5e-3
    global_batch_size: ${cold_start_batch}
    max_steps: ${cold_start_steps}
  grpo:
    recipe: recipes/stage3.yaml
    data: ${stage3}/stage3.jsonl
    learning_rate: 1.0e-4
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
  held_out_seed: 2  # 1 gives the validation rooms
  batch: 32
  cold_start_batch: 16
  grpo_batch: 8
  sft_steps: 4000
  cold_start_steps: 900
  pooled_steps: 4450  # as many records as Stages 1 and 2 together
  grpo_steps: 20
  group_steps: 60
  reply_tokens: 448
  side: 48
  view_sets: ["look:4", "turn:4", "step:4"]
  stage1_count: 450  # rooms in each of four parts, which are made side by side
  stage2_count: 400
  stage3_count: 50
  held_out_count: 100

  rooms_a: &rooms
    make: rooms
    count: ${stage1_count}
    seed: 11
    width: ${side}
    height: ${side}
    view_sets: ${view_sets}
    field_of_view: 90
    draft: true
    maps: false
  rooms_b: {<<: *rooms, seed: 12}
  rooms_c: {<<: *rooms, seed: 13}
  rooms_d: {<<: *rooms, seed: 14}
  stage2_rooms: {<<: *rooms, count: "${stage2_count}", seed: 20}
  stage3_rooms: {<<: *rooms, count: "${stage3_count}", seed: 30}
  held_out_rooms: {<<: *rooms, count: "${held_out_count}", seed: "${held_out_seed}"}

  stage1_a: &questions
    make: questions
    scenes: ${rooms_a}
    settings: benchmarks/study/presets/pipelines/questions.yaml
    # Stage 1 learns no chain, and summaries are the quickest to write.
    changes: {splits: {test: 0, stage1: 1, stage2: 0, stage3: 0}, chains: {reasoning: [summary]}}
  stage1_b: {<<: *questions, scenes: "${rooms_b}"}
  stage1_c: {<<: *questions, scenes: "${rooms_c}"}
  stage1_d: {<<: *questions, scenes: "${rooms_d}"}
  stage2:
    <<: *questions
    scenes: ${stage2_rooms}
    changes: {splits: {test: 0, stage1: 0, stage2: 1, stage3: 0}}
  stage3:
    <<: *questions
    scenes: ${stage3_rooms}
    changes: {splits: {test: 0, stage1: 0, stage2: 0, stage3: 1}}
  held_out:
    <<: *questions
    scenes: ${held_out_rooms}
    changes: {per_scene: {level1: 4, level2: 4, level3: 12}, splits: {test: 1}, balance: {candidates: 16, view: 10}}
  dense:  # with sub-questions, as by default, so that many records share each image
    <<: *questions
    scenes: ${stage2_rooms}
    changes:
      splits: {test: 0, stage1: 1, stage2: 0, stage3: 0}
      chains: {reasoning: [summary]}
      sub_questions: 1
  words:  # only for the tokenizer, which gets both kinds of chain
    <<: *questions
    scenes: ${stage3_rooms}
    changes:
      splits: {test: 0, stage1: 1, stage2: 1, stage3: 0}
      chains: {reasoning: [compact, summary], check_options: true}

  tiny:
    make: tiny_model
    seed: ${seed}
    texts: ["${words}/stage1.jsonl", "${words}/stage2.jsonl"]
    config:
      scale: 0.08
      position_scale: 1.5
      text_config: {num_hidden_layers: 3, num_key_value_heads: 4}
      vision_config: {patch_size: 8}
