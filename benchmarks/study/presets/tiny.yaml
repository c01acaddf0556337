# The study of docs/study.md. Each variant runs once for each seed, and the most important come first.
pipeline: benchmarks/study/presets/pipelines/tiny.yaml
seeds: 3

variants:
  full:
    trains: [sft, cold_start, grpo]
  summary: &other_chains
    starts_from: [full, sft]
    trains: [cold_start]
    changes: {inputs: {stage2: {changes: {chains: {reasoning: [summary]}}}}}
  grounding:
    starts_from: [full, cold_start]
    trains: [grpo]
    changes: {stages: {grpo: {recipe: recipes/stage3-grounding.yaml}}}
  pooled:
    trains: [sft]
    changes:
      stages:
        sft: {also_data_of: [cold_start, grpo], mode: reasoning}
        # These come after the plain turns, like the rest of Stage 1's data.
        cold_start:
          data: &only_chains
            - {name: chains, path: "${stage2}/stage2.jsonl", fraction: 0.85, order_by: 2}
            - {name: hard_chains, path: "${stage2}/stage2.jsonl", filter: {task: [camera_position, camera_object]}, order_by: 2}
        grpo: {data: [{path: "${stage3}/stage3.jsonl", order_by: 2}]}
  level3_alone:
    trains: [sft, cold_start]
    changes:
      stages:
        sft: {data: "${stage1_level3}/stage1.jsonl"}
        cold_start: {data: *only_chains}
      evaluate: {after: [cold_start]}
  # Stage 1 goes on, on new rooms, at the recipes' batch size. These decide a default, so no test room is asked.
  group_1: &groups
    starts_from: [full, sft]
    trains: [sft]
    split: validation
    changes: &dense
      inputs: {batch: 256, held_out: {changes: {per_scene: {level1: 8, level2: 20, level3: 2}}}}
      stages: {sft: {data: "${dense}/stage1.jsonl", max_steps: "${group_steps}"}}
      evaluate: {views: [all]}
  group_8: {<<: *groups, changes: {<<: *dense, all_stages: {group_size: 8}}}
  before_groups: {<<: *groups, trains: []}
  landmarks:
    <<: *other_chains
    changes: {inputs: {stage2: {changes: {chains: {reasoning: [compact]}}}}}
